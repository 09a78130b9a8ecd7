"""The URL mirrors the tab's state, so that a reload, Back or a link restores it.

A URL is shared, logged and kept in the browser's history, so it never holds what may be a log's text.
That stays in the server's memory, under a random token, for a day or until its session is deleted.
"""

import base64
import secrets
import threading
import zlib
from collections.abc import Set
from typing import Any, get_type_hints

import msgspec
import streamlit as st
from cachetools import TTLCache

from ctxviz.engine import DEFAULT_POLICY, PRESETS, Policy
from ctxviz.engine.policy import MAX_FILE_BYTES
from ctxviz.engine.stages import AnyStage, Sandwich
from ctxviz.model import CtxvizError, PolicyError
from ctxviz.ui.state import State

_ON_THE_SERVER = "held"
_PARAMETERS = {
    "session": "session",
    "view": "view",
    "side": "side",
    "tried": "try",
    "thread": "thread",
    "call": "call",
    "block": "block",
    "tracked_blocks": "tracked",
    "is_following": "follow",
    "assumptions": "assume",
    "compared": "compare",
    "tune_against": "tune-against",
    "fault_percent": "fault-limit",
    "level": "level",
    "part": "part",
    "picked": "picked",
    "across": "across",
    "changed_on": "changed-on",
    "subject": _ON_THE_SERVER,
    "phrases": _ON_THE_SERVER,
    "query": _ON_THE_SERVER,
    "running_search": _ON_THE_SERVER,
    "running_advice": _ON_THE_SERVER,
    "before_trial": _ON_THE_SERVER,
}
"""By a field of `State`: its name in the URL, or _ON_THE_SERVER if it may hold a log's text.

A field is written as JSON, or bare if it is a string, and checked against its annotation when it is read.
One at its default is left out. The policy has three parameters of its own.
"""
_COUNTED_FROM_ONE = ("thread", "call")
_POLICY_PARAMETERS = ("policy", "window", "ratios")
_ORIGIN = "The link's policy"
_TYPES = get_type_hints(State, include_extras=True)
_BLANK = State()

_held: TTLCache[str, dict[str, Any]] = TTLCache(maxsize=1000, ttl=24 * 3600)
_lock = threading.Lock()


def follow_url(state: State) -> None:
    """Takes a new tab's URL. Later, if the URL changed while the state did not, the user went back."""
    given = _given()
    is_new = state.url_echoes.take_report(given) and given and given != state.url
    if is_new and (not state.url or state.url == parameters_of(state)):
        _take(state, given)
        state.url = parameters_of(state)  # Now, since another Back may interrupt this redraw.


def mirror_in_url(state: State) -> None:
    state.url = parameters_of(state)
    if state.url_echoes.must_send(state.url, is_reported=state.url == _given()):
        # Streamlit spares the parameters of the other filters, which are bound to their widgets.
        st.query_params.from_dict({**state.url, "project": st.query_params.get_all("project")})


def forget_held_text(deleted: Set[str]) -> None:
    """Of all tabs that had opened one of these sessions."""
    with _lock:
        for token in [token for token, held in _held.items() if deleted and deleted & held["opened"].keys()]:
            _held.pop(token, None)


def parameters_of(state: State) -> dict[str, str]:
    changed = {
        name: value for name in _PARAMETERS if (value := getattr(state, name)) != getattr(_BLANK, name)
    }
    private = {name: changed.pop(name) for name in list(changed) if _PARAMETERS[name] == _ON_THE_SERVER}
    parameters = {_PARAMETERS[name]: _written(name, value) for name, value in changed.items()}
    if state.is_playing:
        parameters["call"] = state.url.get("call", "1")  # Or Back would have to undo each frame.
    policy = state.policy
    if reminders := [(place, stage) for place, stage in enumerate(policy.stages) if _has_text(stage)]:
        quoting = {key: list(stages) for key, stages in state.quoting_stages.items()}
        private |= {"reminders": reminders, "quoting_stages": quoting}
        policy = policy.replace(stages=[stage for stage in policy.stages if not _has_text(stage)])
    if policy != _BLANK.policy:
        parameters |= _policy_parameters(policy)
    if private:
        parameters[_ON_THE_SERVER] = _token_for(state, private | {"opened": dict(state.opened)})
    return parameters


def _given() -> dict[str, str]:
    """Without the Sessions page's filters, which Streamlit keeps in the URL itself."""
    names = {*_PARAMETERS.values(), *_POLICY_PARAMETERS}
    return {name: text for name, text in st.query_params.to_dict().items() if name in names}


def _has_text(stage: AnyStage) -> bool:
    return isinstance(stage, Sandwich) and bool(stage.instruction)


def _token_for(state: State, private: dict[str, Any]) -> str:
    with _lock:
        if _held.get(state.url_token) != private:
            state.url_token = secrets.token_urlsafe(12)
        _held[state.url_token] = private
    return state.url_token


def _written(name: str, value: Any) -> str:
    if isinstance(value, msgspec.Struct):
        usual = msgspec.structs.asdict(getattr(_BLANK, name))
        value = {key: each for key, each in msgspec.structs.asdict(value).items() if each != usual[key]}
    if isinstance(value, str):
        return value
    return msgspec.json.encode(value + 1 if name in _COUNTED_FROM_ONE else value).decode()


def _read(name: str, text: str) -> Any:
    if isinstance(getattr(_BLANK, name), str):
        return msgspec.convert(text, _TYPES[name])
    if name in _COUNTED_FROM_ONE:
        return max(int(text) - 1, 0)
    return msgspec.json.decode(text, type=_TYPES[name])


def _policy_parameters(policy: Policy) -> dict[str, str]:
    if policy.name not in PRESETS or policy != Policy.preset(
        policy.name, window=policy.window, ratios=policy.ratios
    ):
        return {"policy": "~" + base64.urlsafe_b64encode(zlib.compress(policy.to_toml().encode())).decode()}
    window = {"window": str(policy.window)} if policy.window else {}
    return {"policy": policy.name, "ratios": str(policy.ratios)} | window


def _with_parameter(policy: Policy, parameter: str, text: str, problems: list[str]) -> Policy:
    if parameter == "window":
        # The policy refuses a window of 0, and says what one must be.
        return policy.replace(window=int(text) if text.isdecimal() and len(text) < 20 else 0)
    if parameter == "ratios":
        return policy.replace(ratios=text)
    if not text.startswith("~"):
        return Policy.preset(text)
    try:
        packed = zlib.decompressobj()
        toml = packed.decompress(base64.urlsafe_b64decode(text[1:]), MAX_FILE_BYTES)
    except (ValueError, zlib.error):
        toml = b""
    if not packed.eof:
        raise PolicyError("it is cut off or damaged")
    return Policy.from_toml(toml, _ORIGIN, on_mend=problems.append)


def _take(state: State, given: dict[str, str]) -> None:
    """Each part that is not valid is left at its default, and named."""
    is_sized = given.keys() & {"window", "ratios"}
    policy, problems = Policy.preset(DEFAULT_POLICY) if is_sized else _BLANK.policy, list[str]()
    for parameter in filter(given.__contains__, _POLICY_PARAMETERS):
        try:
            policy = _with_parameter(policy, parameter, given[parameter], problems)
        except PolicyError as error:
            problems.append(f"Ignored the link's {parameter}: {str(error).removeprefix(_ORIGIN + ': ')}.")

    state.url_token = given.get(_ON_THE_SERVER, "")
    with _lock:
        held = _held.get(state.url_token, {})
    if state.url_token and not held:
        problems.append(
            "The link's phrases, reminders, results and Undo are no longer kept. The rest is restored."
        )
    stages = list(policy.stages)
    for place, reminder in held.get("reminders", ()):
        stages.insert(place, reminder)
    if not policy.as_recorded:
        policy = policy.replace(stages=stages)
    # With these, `forget_deleted` clears the text if its session has been deleted since.
    state.opened |= held.get("opened", {})
    state.quoting_stages |= {key: list(each) for key, each in held.get("quoting_stages", {}).items()}

    if given.get("session", "") != state.session:
        state.open_session(given.get("session", ""))
    if policy != state.policy:
        state.use_policy(policy)
    for name, parameter in _PARAMETERS.items():
        value = held.get(name, getattr(_BLANK, name))
        try:
            if parameter in given and parameter != _ON_THE_SERVER:
                value = _read(name, given[parameter])
        except (ValueError, RecursionError, CtxvizError):
            problems.append(f"Ignored the link's {parameter}: {given[parameter][:60]!r} is not valid there.")
        setattr(state, name, value)
    state.is_playing, state.notices = False, [(True, problem) for problem in problems]
