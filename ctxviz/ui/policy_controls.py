"""Controls for a policy's stages and rules. A stage's controls are made from its fields."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec.inspect as shapes
import streamlit as st
from msgspec import structs

from ctxviz.engine import Rule
from ctxviz.engine.stages import STAGES
from ctxviz.engine.stages.base import Stage, check_marks
from ctxviz.model import INPUT_SLOTS, Kind, PolicyError
from ctxviz.ui.elements import bind, literal
from ctxviz.ui.state import State, named_truly

_REFUSAL = "refused setting"


def show_stage_controls(state: State) -> None:
    policy = state.policy
    if not policy.stages:
        st.caption("This policy has no stages. Add one to shape the prompt.")
    for place, stage in enumerate(policy.stages):
        with st.container(border=True, gap="xsmall"):
            _show_stage(state, place, stage)
    st.selectbox(
        "Add a stage",
        list(STAGES),
        None,
        placeholder="Choose one",
        help="\n".join(f"- **{name}**: {_about(kind)}" for name, kind in STAGES.items()),
        **bind("add-stage", None, partial(_add_stage, state)),
    )
    st.toggle(
        "Pin the task",
        help="Never evict the first user message or an instruction file.",
        **bind("pin-task", policy.pin_task, lambda is_on: state.edit_policy(pin_task=is_on)),
    )
    st.toggle(
        "Recall tool",
        help="Let the model fetch evicted text again, messages included. Each fetch is priced as a recovery.",
        **bind("recall", policy.recall, lambda is_on: state.edit_policy(recall=is_on)),
    )


def show_rule_controls(state: State) -> None:
    rules = state.policy.rules
    for place, rule in enumerate(rules):
        with st.container(horizontal=True, vertical_alignment="center"):
            settings = (
                f"{name} = {value}" for name, value in structs.asdict(rule).items() if value not in ("", None)
            )
            st.text(", ".join(settings), width="stretch")
            remove = partial(state.edit_policy, rules=rules[:place] + rules[place + 1 :])
            # With the count in its key, a second press cannot reach the rule that moves up into this place.
            st.button("Remove", key=f"rule-{place}-of-{len(rules)}-remove", type="tertiary", on_click=remove)
    with st.form("new-rule", border=False):
        st.caption("A rule applies to the blocks that meet all of the conditions that you fill in.")
        st.selectbox("Kind", [kind.label for kind in Kind], None, key="rule-kind", placeholder="Any")
        st.text_input(
            "Tool", key="rule-tool", help="Its results, unless a kind says otherwise. * is a wildcard."
        )
        st.text_input("Tag", key="rule-tag", help="Blocks that hold this XML tag.")
        st.text_input("Pattern", key="rule-pattern", help="A regular expression to find in the block's text.")
        st.selectbox(
            "Put in slot", [slot.label for slot in INPUT_SLOTS], None, key="rule-slot", placeholder="As it is"
        )
        st.number_input(
            "Priority", value=None, key="rule-priority", help="Lowest leaves first. Defaults run from 1 to 9."
        )
        st.checkbox("Pinned", key="rule-pinned", help="Never evicted.")
        st.form_submit_button("Add rule", on_click=_add_rule, args=(state,))
        _show_refusal(state, "new-rule")


def _add_stage(state: State, name: str | None) -> None:
    if name:
        stage: Any = STAGES[name]()
        state.use_policy(named_truly(state.policy.with_stage(stage)))


def _show_stage(state: State, place: int, stage: Stage) -> None:
    stages = list(state.policy.stages)
    before, after = stages[:place], stages[place + 1 :]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(f"**{place + 1}. {stage.stage_name()}**", help=_about(type(stage)), width="stretch")
        if place:
            earlier = partial(state.edit_policy, stages=[*before[:-1], stage, before[-1], *after])
            st.button("Up", key=f"stage-{place}-up", type="tertiary", on_click=earlier)
        remove = partial(state.edit_policy, stages=before + after)
        # With the count in its key, a second press cannot reach the stage that moves up into this place.
        st.button("Remove", key=f"stage-{place}-of-{len(stages)}-remove", type="tertiary", on_click=remove)

    def change(name: str, key: str, value: Any) -> None:
        # Another setting may have changed since this was drawn.
        now = list(state.policy.stages)
        if list(map(type, now)) != list(map(type, stages)):
            return
        settings = structs.asdict(now[place]) | {name: value}
        if name == "high":
            settings["low"] = min(settings["low"], value)
        try:
            check_marks(settings.get("low", 0), settings.get("high", 1))
            now[place] = type(now[place])(**settings)
        except PolicyError as error:
            state.kept[_REFUSAL] = key, state.policy, str(error)
        else:
            state.edit_policy(stages=now)

    for field in _fields(type(stage)):
        key = f"stage-{place}-{stage.stage_name()}-{field.name}"
        _show_setting(field, key, getattr(stage, field.name), partial(change, field.name, key))
        _show_refusal(state, key)


def _show_refusal(state: State, key: str) -> None:
    """Under the control with that key, until the policy changes."""
    refused, policy, reason = state.kept.get(_REFUSAL, (None, None, ""))
    if refused == key and policy is state.policy:
        st.error(literal(reason))


def _show_setting(field: shapes.Field, key: str, value: Any, change: Callable[[Any], None]) -> None:
    described = field.type if isinstance(field.type, shapes.Metadata) else shapes.Metadata(field.type)
    shape, notes = described.type, described.extra_json_schema or {}
    common = {"label": notes.get("title", field.name), "help": notes.get("description")}
    common |= bind(key, list(value) if isinstance(value, tuple) else value, change)
    match shape:
        case shapes.BoolType():
            st.toggle(**common)
        case shapes.LiteralType():
            st.selectbox(options=shape.values, **common)
        case shapes.FloatType(le=1):
            st.slider(min_value=0.01 if shape.gt is not None else 0.0, max_value=1.0, step=0.01, **common)
        case shapes.FloatType():
            low, high = (None if edge is None else float(edge) for edge in (shape.ge, shape.le))
            st.number_input(min_value=low, max_value=high, step=0.5, required=True, **common)
        case shapes.IntType():
            st.number_input(min_value=shape.ge, max_value=shape.le, step=1, required=True, **common)
        case shapes.VarTupleType(item_type=shapes.LiteralType(values=choices)):
            st.multiselect(options=choices, **common)
        case shapes.VarTupleType():
            st.multiselect(options=value, accept_new_options=True, placeholder="Type a name", **common)
        case _:
            st.text_area(**common)


@cache
def _fields(kind: type[Stage]) -> tuple[shapes.Field, ...]:
    shape: Any = shapes.type_info(kind)
    return tuple(shape.fields)


def _about(kind: type[Stage]) -> str:
    return (inspect.getdoc(kind) or "").partition("\n")[0]


def _add_rule(state: State) -> None:
    given = {name: st.session_state[f"rule-{name}"] for name in Rule.__struct_fields__}
    given |= {name: given[name].strip() for name in ("tool", "tag")}
    try:
        rule = Rule(
            **{name: value for name, value in given.items() if value is not False and value not in ("", None)}
        )
    except PolicyError as error:
        state.kept[_REFUSAL] = "new-rule", state.policy, str(error)
    else:
        others = [other for other in state.policy.rules if other != rule]
        state.edit_policy(rules=(*others, rule))
