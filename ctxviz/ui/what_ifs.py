"""Controls for the user's own prices, and for what-ifs about the cache and the model."""

from functools import partial
from typing import Any

import streamlit as st
from msgspec import structs

from ctxviz.analysis.assumptions import Price
from ctxviz.providers import rates
from ctxviz.ui import catalog
from ctxviz.ui.elements import bind
from ctxviz.ui.state import State

_LIFETIMES = {None: "as recorded", 300: "5 minutes", 1800: "30 minutes", 3600: "1 hour", 86_400: "24 hours"}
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
    assumed = state.assumptions

    def suppose(name: str, value: Any) -> None:
        state.assumptions = structs.replace(state.assumptions, **{name: value})

    st.selectbox(
        "Cache lifetime",
        list(_LIFETIMES.values()),
        help="What if the cache lasted this long? An hour or more is charged as 1-hour writes.",
        **bind(
            "lifetime",
            _LIFETIMES[assumed.lifetime_seconds],
            lambda text: suppose("lifetime_seconds", _seconds(text)),
        ),
    )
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
    _show_prices(state)


def _show_prices(state: State) -> None:
    by_model: dict[str, dict[str, Any]] = state.kept.setdefault("prices", {})
    model: str = state.kept.setdefault("priced-model", "")
    typed = by_model.setdefault(model, dict.fromkeys(_PRICES))

    def set_price(name: str, value: float | None) -> None:
        typed[name] = value
        prices = tuple(
            Price(**fields, model=named)
            for named, fields in by_model.items()
            if None not in (fields["input"], fields["output"])
        )
        state.assumptions = structs.replace(state.assumptions, prices=prices)

    threads = catalog.session_for(state.session).threads
    in_use = {call.model for thread in threads for call in thread.calls}
    in_use.update(filter(None, [state.assumptions.model]))
    st.selectbox(
        "Your own prices for",
        list(dict.fromkeys(filter(None, [*sorted(in_use), *by_model]))),
        None,
        accept_new_options=True,
        placeholder="Models with no listed price",
        help="Name a model to replace its listed price. Each model keeps what you type for it.",
        **bind("priced-model", model or None, lambda name: state.kept.update({"priced-model": name or ""})),
    )
    st.caption("In dollars per million tokens. Input and output are needed.")
    with st.grid(2, min_column_width=100):
        for name, label in _PRICES.items():
            st.number_input(
                label, 0.0, value=None, **bind(f"price-{name}", typed[name], partial(set_price, name))
            )
    used = set(map(state.assumptions.price_for, in_use))
    for price in state.assumptions.prices:
        note = "" if price in used else " (not used here)"
        st.text(f"{price.model or 'Unlisted models'}: {price.input:g} in, {price.output:g} out{note}")


def _seconds(text: str) -> int | None:
    return next(seconds for seconds, words in _LIFETIMES.items() if words == text)
