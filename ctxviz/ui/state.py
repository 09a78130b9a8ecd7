"""What one browser tab is looking at. Widgets show this state and write back to it; see also link.py."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import reduce
from typing import Annotated, Any, Literal, TypeVar

import streamlit as st
from msgspec import Meta

from ctxviz.advice.plans import Advice
from ctxviz.analysis.assumptions import AS_RECORDED, Assumptions
from ctxviz.analysis.contents import KIND_DEPTH, Level, Path
from ctxviz.engine import DEFAULT_POLICY, PRESETS, Policy
from ctxviz.engine.stages import AnyStage, Compact, Evict, Pool, Summarise
from ctxviz.model import Session
from ctxviz.store import StoreError
from ctxviz.tune import FAULT_LIMIT
from ctxviz.ui import catalog
from ctxviz.ui.background import Job, RunningSearch
from ctxviz.ui.echoes import Echoes

SIDES = ("Recorded", "Replayed")
RECORDED = "recorded"
TOP = "title"
"""The key of the row that a replay's figures stand under, for `State.revealed`."""
_KEY = "state"
Content = TypeVar("Content")


@dataclass
class State:
    session: str = ""
    thread: int = 0
    call: int | None = None
    """None until the user picks one; the recording's peak is shown meanwhile."""
    block: Annotated[int, Meta(ge=-1)] = -1
    """The recorded span whose text is shown."""
    view: str = "Slots"
    side: str = SIDES[1]
    """Whose details are shown, if there is a replay."""
    policy: Policy = field(default_factory=lambda: Policy.preset(RECORDED))
    assumptions: Assumptions = AS_RECORDED
    level: Level = "kind"
    part: Annotated[Path, Meta(max_length=KIND_DEPTH)] = ()
    subject: Path = ()
    """What is open in Slots and Cost: a slot and a kind, and then a tool and a file, which are log text."""
    phrases: tuple[str, ...] = ()
    tracked_blocks: tuple[Annotated[int, Meta(ge=0)], ...] = ()
    query: str = ""
    """What the Search view looks for."""
    compared: tuple[str, ...] | None = None
    """The policies in Compare. None until the user picks some."""
    tune_against: Literal["recording", "policy"] = "recording"
    fault_percent: Annotated[float, Meta(ge=0, le=100)] = 100 * FAULT_LIMIT
    running_search: RunningSearch | None = None
    """The tuner's latest, which also holds its result."""
    running_advice: Job[Advice] | None = None
    """The Sessions page's latest."""
    is_playing: bool = False
    is_following: bool = False
    snapshot: Session | None = None
    """A file's session as this tab last read it. Another tab may have read further."""
    file_news: str = ""
    """That the file was cut or replaced while it was open."""
    before_trial: Policy | None = None
    """The policy before "Try it" changed it."""
    tried: str = ""
    """The id of a change to the agent that "Try it" shows in the place of the policy."""
    revealed: str = ""
    """The key of an element to scroll to, once."""
    notices: list[tuple[bool, str]] = field(default_factory=list)
    """Messages for the user: whether each is an error, and its plain text."""
    opened: dict[str, str] = field(default_factory=dict)
    """The names of the sessions that this tab uploaded or looked at, by key."""
    picked: tuple[str, ...] = ()
    """The ids of the ticked rows of the Sessions page. They outlast paging and filters."""
    across: str = "Totals"
    """The open view of the Sessions page."""
    changed_on: date | None = None
    """The day that the Sessions page's Advice compares before and after."""
    quoting_stages: dict[str, list[AnyStage]] = field(default_factory=dict)
    """By a session's key: the stages that quote its text, which must go if it is deleted."""
    url: dict[str, str] = field(default_factory=dict)
    """The parameters last read from the URL or written to it."""
    url_token: str = ""
    last_drawn: Callable[[], Session | None] = lambda: None
    """A weak reference to the session that a table's download may quote."""
    url_echoes: Echoes = field(default_factory=Echoes)
    echoes: dict[str, tuple[object, Echoes]] = field(default_factory=dict)
    """By a widget's key: the widget's bounds, and the values that the browser may hold for it."""
    next_page: str = ""
    """The title of a page to go to."""
    kept: dict[str, Any] = field(default_factory=dict)
    """What views keep for this tab, such as a table's page."""

    def open_session(self, key: str) -> None:
        self.end_trial()
        self.session, self.is_following, self.notices = key, False, []
        self.part = self.subject = ()
        self.snapshot, self.file_news = None, ""
        self.open_thread(0)

    def open_thread(self, index: int) -> None:
        self.thread, self.call, self.block, self.tracked_blocks = index, None, -1, ()
        self.is_playing = False

    def open_view(self, view: str) -> None:
        self.view = view

    def select(self, call: int, block: int = -1) -> None:
        self.call, self.block = call, block

    def use_policy(self, policy: Policy) -> None:
        """Whoever changes the policy wants to see what it does, so the details turn to the replay."""
        self.policy, self.before_trial, self.notices, self.side = policy, None, [], SIDES[1]
        self.tried = ""

    def edit_policy(self, **changes: Any) -> None:
        """The recording obeys no budget, so a new window or ratio brings in the default preset.

        Stages that were added to the recording come along.
        """
        policy = self.policy
        if changes.keys() & {"window", "ratios"} and _ignores_budget(policy):
            policy = reduce(Policy.with_stage, policy.stages, preset_like(policy, DEFAULT_POLICY))
        self.use_policy(named_truly(policy.replace(**changes)))

    def drop_search(self) -> None:
        if self.running_search:
            self.running_search.stop()
        self.running_search = None

    def drop_advice(self) -> None:
        if self.running_advice:
            self.running_advice.stop()
        self.running_advice = None

    def close_replay(self) -> None:
        self.use_policy(preset_like(self.policy, RECORDED))

    def end_trial(self) -> None:
        self.policy, self.before_trial, self.tried = self.before_trial or self.policy, None, ""


def _ignores_budget(policy: Policy) -> bool:
    is_recording = policy.as_recorded or (policy.keeps_compactions and policy.name.startswith(RECORDED))
    return is_recording and not any(isinstance(s, Evict | Pool | Summarise | Compact) for s in policy.stages)


def named_truly(policy: Policy) -> Policy:
    """A preset whose stages were changed is no longer that preset."""
    if policy.name not in PRESETS:
        return policy
    preset = Policy.preset(policy.name)
    is_same = (preset.stages, preset.pin_task, preset.as_recorded) == (
        policy.stages,
        policy.pin_task,
        policy.as_recorded,
    )
    return policy if is_same else policy.replace(name=f"{policy.name}, edited")


def current_state() -> State:
    if _KEY not in st.session_state:
        st.session_state[_KEY] = State()
    state: State = st.session_state[_KEY]
    return state


def preset_like(old: Policy, name: str) -> Policy:
    """A preset with that policy's window, rules and recall, and its ratios unless either has its own."""
    new = Policy.preset(name)
    had_own = old.name in PRESETS and old.ratios == PRESETS[old.name].settings.get("ratios")
    ratios = new.ratios if had_own or "ratios" in PRESETS[name].settings else old.ratios
    return new.replace(window=old.window, rules=old.rules, ratios=ratios, recall=old.recall)


def policy_to_beat(state: State) -> Policy:
    """The recording is no policy that could be run, so the default preset stands in for it."""
    return preset_like(state.policy, DEFAULT_POLICY) if state.policy.as_recorded else state.policy


def forget_deleted(state: State) -> set[str]:
    """Clears the tab of deleted sessions, and gives their keys.

    The open one is left to the Profile page, which says it is gone.
    """
    held = _stored_keys(state)
    try:
        rows = catalog.store().find(held) if held else {}
    except StoreError:
        return set()  # The page reports it, and samples still open.
    state.picked = tuple(key for key in state.picked if key in rows)
    seen, state.kept["stored rows"] = state.kept.get("stored rows", {}), rows
    if (row := rows.get(state.session)) and seen.get(row.id, row) != row:
        if state.running_search and state.running_search.subject == row.id:
            state.drop_search()
        state.notices = state.notices or [(False, "The open session has changed in the store.")]
    for key in held - rows.keys():
        state.opened.pop(key, None)
        state.phrases, state.subject, state.query = (), (), ""
        state.drop_search()
        state.drop_advice()
        if quoting := state.quoting_stages.pop(key, []):
            stages = [stage for stage in state.policy.stages if stage not in quoting]
            state.policy, state.before_trial = state.policy.replace(stages=stages), None
    return held - rows.keys()


def unless_deleted(state: State, make: Callable[[], Content]) -> Callable[[], Content]:
    """Guards a download, which Streamlit makes without a redraw, from what the page held earlier."""
    held = _stored_keys(state)

    def checked() -> Content:
        if held and catalog.store().find(held).keys() != held:
            raise StoreError("a session was deleted since this page was drawn")
        return make()

    return checked


def _stored_keys(state: State) -> set[str]:
    return set(filter(catalog.is_from_store, [*state.opened, *state.picked]))
