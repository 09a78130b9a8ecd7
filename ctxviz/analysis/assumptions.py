"""What the user supplies or supposes when a timeline is priced, and results that depend on it."""

from collections.abc import Callable
from functools import lru_cache, wraps
from math import isfinite
from typing import Protocol, TypeVar

from msgspec import Struct

from ctxviz.model import CtxvizError, read_only
from ctxviz.model.memo import HasMemo, memoized
from ctxviz.providers import CacheWhatIf, tariff
from ctxviz.providers.models import is_free, plain_name, undated_name

Owner = TypeVar("Owner", bound=HasMemo, contravariant=True)
Result = TypeVar("Result", covariant=True)

_KEPT = 8


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Your own price for a model, in dollars per million tokens.

    Settings:
        input, output: The plain prices.
        cache_read, cache_write, cache_write_1h: Each that is left out keeps its usual ratio to `input`.
        model: The model that it is for, even one with a listed price. If empty, every model that has none.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    model: str = ""

    def __post_init__(self) -> None:
        prices = (self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h)
        if not all(price is None or (isfinite(price) and price >= 0) for price in prices):
            raise CtxvizError("A price must be zero or more dollars per million tokens.")


class Assumptions(Struct, frozen=True, forbid_unknown_fields=True):
    """Your own prices, and what-ifs about the cache. A what-if bears on policies and on the modelled cost.

    Settings:
        prices: Each `Price` fills in, or replaces, a listed one.
        lifetime_seconds: What if the cache lasted this long? An hour or more is charged as 1-hour writes.
        model: What if the same tokens had gone to this model, with its prices and cache rules?
        no_cache: What if nothing were cached?
        outside_events: Whether the model repeats the reported hits and misses that the rules don't predict.
        adds_markers: Whether Claude's prompts get the cache markers that a live policy places. Each `Run`
            sets this itself.
    """

    prices: tuple[Price, ...] = ()
    lifetime_seconds: int | None = None
    model: str = ""
    no_cache: bool = False
    outside_events: bool = True
    adds_markers: bool = False

    def __post_init__(self) -> None:
        if self.lifetime_seconds is not None and self.lifetime_seconds < 0:
            raise CtxvizError("A cache lifetime must be zero or more seconds.")

    @property
    def only_prices(self) -> "Assumptions":
        """The user's prices with no what-if: all that bears on what really happened."""
        return Assumptions(prices=self.prices)

    @property
    def cache(self) -> CacheWhatIf:
        """The what-ifs that a policy goes by, as the prices do."""
        return CacheWhatIf(self.lifetime_seconds, self.model, self.no_cache, self.adds_markers)

    @property
    def is_what_if(self) -> bool:
        return self != self.only_prices

    def price_for(self, model: str) -> Price | None:
        """The user's own price: for that very release, else for the model, else for any unlisted one."""
        by_name = {plain_name(price.model): price for price in reversed(self.prices)}
        named = by_name.get(plain_name(model)) or by_name.get(undated_name(model))
        return named or (by_name[""] if "" in by_name and (is_free(model) or not tariff(model)) else None)


AS_RECORDED = Assumptions()


class Assuming(Protocol[Owner, Result]):
    def __call__(self, owner: Owner, /, assumptions: Assumptions = ...) -> Result: ...


def per_assumptions(function: Callable[[Owner, Assumptions], Result]) -> Assuming[Owner, Result]:
    """`memoized`, for the latest few assumptions. They default to none."""

    @memoized
    def results(owner: Owner) -> Callable[[Assumptions], Result]:
        return lru_cache(_KEPT)(lambda assumptions: read_only(function(owner, assumptions)))

    @wraps(function)
    def lookup(owner: Owner, /, assumptions: Assumptions = AS_RECORDED) -> Result:
        return results(owner)(assumptions)

    return lookup
