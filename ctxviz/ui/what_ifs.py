"""Controls for the user's own prices, and for what-ifs about the cache and the model."""

from functools import partial
from typing import Any

import streamlit as st
from msgspec import structs

from ctxviz.analysis.assumptions import Price
from ctxviz.analysis.wording import counted
from ctxviz.model.columns import call_models
from ctxviz.providers import rates
from ctxviz.providers.rules import GENERIC, HOUR, cache_rules
from ctxviz.ui.elements import bind, named_choice
from ctxviz.ui.state import State

_USUAL_LIFETIMES = (300, HOUR, 24 * HOUR)
"""Offered for a model whose provider is unknown."""
_MODELS = (
    "claude-opus-5",
    "claude-sonnet-5",
    "claude-haiku-4-5",
    "gpt-5.5",
    "gpt-5-mini",
    "gemini-3-pro-preview",
)
_PRICES = {"input": "Input", "output": "Output", "cache_read": "Cache read", "cache_write": "Cache write"}


def show_what_if_controls(state: State) -> None:
    assumed, session = state.assumptions, state.last_drawn()
    recorded = {model for thread in session.threads for model in call_models(thread)[0]} if session else set()

    def suppose(name: str, value: Any) -> None:
        state.assumptions = structs.replace(state.assumptions, **{name: value})

    chosen, sold = assumed.lifetime_seconds, _lifetimes_sold({assumed.model} if assumed.model else recorded)
    offered = [None, *sorted(sold if chosen is None else sold | {chosen})]
    named_choice(
        "Cache lifetime",
        {seconds: _in_words(seconds) for seconds in offered},
        "lifetime",
        chosen,
        partial(suppose, "lifetime_seconds"),
        "What if the cache lasted this long? These are the lifetimes that the model's provider sells.",
    )
    if chosen not in (None, *sold):
        st.caption(":orange[This model's provider does not sell that lifetime.]")
    st.selectbox(
        "Price as another model",
        list(dict.fromkeys(filter(None, [*_MODELS, assumed.model]))),
        None,
        accept_new_options=True,
        placeholder="Choose or type a model",
        help="The same tokens, at that model's prices and under its cache rules.",
        **bind("priced-as", assumed.model or None, lambda model: suppose("model", model or "")),
    )
    if assumed.model and rates(assumed.model) is None and not assumed.price_for(assumed.model):
        st.caption(":orange[That model has no known price. Give one below.]")
    st.toggle(
        "No cache",
        help="What if nothing were cached?",
        **bind("no-cache", assumed.no_cache, partial(suppose, "no_cache")),
    )
    _show_prices(state, recorded | {assumed.model} if assumed.model else recorded)


def _lifetimes_sold(models: set[str]) -> set[int]:
    known = [rules for rules in map(cache_rules, models) if rules is not GENERIC]
    return {seconds for rules in known for seconds in rules.lifetimes_sold} if known else {*_USUAL_LIFETIMES}


def _in_words(seconds: int | None) -> str:
    if seconds is None:
        return "as recorded"
    units = ((HOUR, "hour"), (60, "minute"), (1, "second"))
    return next(counted(seconds // size, unit) for size, unit in units if seconds % size == 0)


def _show_prices(state: State, in_use: set[str]) -> None:
    named = [price.model for price in state.assumptions.prices]
    model: str = state.kept.setdefault("priced-model", next(iter(named), ""))
    # What was typed for a model waits here while it lacks the input or the output price.
    unfinished: dict[str, dict[str, Any]] = state.kept.setdefault("unfinished prices", {})

    def typed() -> dict[str, Any]:
        whole = (structs.asdict(price) for price in state.assumptions.prices if price.model == model)
        return next(whole, unfinished.get(model, {"model": model}))

    def set_price(name: str, value: float | None) -> None:
        unfinished[model] = fields = typed() | {name: value}
        prices = [price for price in state.assumptions.prices if price.model != model]
        if None not in (fields.get("input"), fields.get("output")):
            prices.append(Price(**unfinished.pop(model)))
        state.assumptions = structs.replace(state.assumptions, prices=tuple(prices))

    st.selectbox(
        "Your own prices for",
        list(dict.fromkeys(filter(None, [*sorted(in_use), *named, *unfinished, model]))),
        None,
        accept_new_options=True,
        placeholder="Models with no listed price",
        help="Name a model to replace its listed price. Each model keeps what you type for it.",
        **bind("priced-model", model or None, lambda name: state.kept.update({"priced-model": name or ""})),
    )
    st.caption("In dollars per million tokens. Input and output are needed.")
    with st.grid(2, min_column_width=100):
        for name, label in _PRICES.items():
            price_field = bind(f"price-{name}", typed().get(name), partial(set_price, name))
            # The usual format would show $0.075 as 0.08.
            st.number_input(label, 0.0, value=None, format="%g", **price_field)
    used = set(map(state.assumptions.price_for, in_use))
    for price in state.assumptions.prices:
        note = "" if price in used else " (not used here)"
        st.text(f"{price.model or 'Unlisted models'}: {price.input:g} in, {price.output:g} out{note}")
