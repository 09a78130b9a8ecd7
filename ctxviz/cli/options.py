"""Options that several commands share. The quick ones import this too, so it loads no numpy."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ctxviz.errors import CtxvizError

if TYPE_CHECKING:
    from ctxviz.analysis.assumptions import Assumptions, Price

LOGS_HELP = "Logs, folders of them, or ids from `ctxviz list`."
LogPath = Annotated[
    str, Argument(metavar="PATH", help="A file, folder, .zip, .gz or .zst, or an id from `ctxviz list`.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="The model, for calls that name none.")]
WindowTokens = Annotated[
    int | None, Option(metavar="N", help="The window in tokens. Default: the recording's.")
]
PolicyName = Annotated[str, Option("--policy", metavar="NAME|FILE", help="A preset or a TOML file.")]
RatiosText = Annotated[
    str | None,
    Option("--ratios", metavar="12,8,20,40,20|PRESET", help="System, memory, tools, history, output."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Prices = Annotated[
    list[str] | None,
    Option(
        "--price",
        metavar="[MODEL=]IN,OUT[,READ,WRITE]",
        help="Dollars per million tokens, for that model or else for those with no price. Repeatable.",
    ),
]
Lifetime = Annotated[
    int | None, Option("--cache-lifetime", metavar="SECONDS", help="What if the cache lasted this long?")
]
PricedAs = Annotated[str, Option(metavar="MODEL", help="What if it had that model's prices and cache?")]
NoCache = Annotated[bool, Option("--no-cache", help="What if there were no cache?")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler. Default: processes on this machine.")
]


def assumptions_from(
    prices: list[str] | None, lifetime: int | None = None, priced_as: str = "", no_cache: bool = False
) -> "Assumptions":
    from ctxviz.analysis.assumptions import Assumptions
    from ctxviz.providers import rates
    from ctxviz.providers.models import plain_name

    # As with any option, the last one given for a model counts.
    by_model = {plain_name(price.model): price for price in map(_price, prices or ())}
    assumptions = Assumptions(tuple(by_model.values()), lifetime, priced_as, no_cache)
    if priced_as and not assumptions.price_for(priced_as) and rates(priced_as) is None:
        raise CtxvizError(f"no price is known for {priced_as!r}; give one with --price")
    return assumptions


def _price(text: str) -> "Price":
    from ctxviz.analysis.assumptions import Price

    model, _, numbers = text.rpartition("=")
    try:
        first, second, *cache = map(float, numbers.split(","))
        read, write = cache or (None, None)
    except ValueError:
        raise CtxvizError(
            f"--price takes two or four numbers, [MODEL=]input,output[,cache read,cache write], not {text!r}"
        ) from None
    return Price(first, second, read, write, model=model.strip())
