"""Eviction of what is least likely to be needed again for what it costs to carry."""

from typing import Annotated

from msgspec import Meta

from ctxviz.engine.stages.base import Action, High, Low, Stage
from ctxviz.engine.trimming import Trimmer
from ctxviz.engine.value.evidence import Predictor
from ctxviz.engine.value.fitted import WEIGHTS
from ctxviz.engine.value.ranking import LeastValuable
from ctxviz.engine.window import Window
from ctxviz.model import Reason


class Smart(Stage, frozen=True, tag="smart"):
    """Share one pool, and trim it in batches, least valuable first, when that costs the cache least."""

    high: High = 1.0
    low: Low = 0.55
    on_cold: Annotated[
        bool, Meta(title="Also when the cache is cold", description="A trim then costs no rewrite.")
    ] = True
    patience: Annotated[
        float,
        Meta(
            ge=0,
            le=100,
            title="Patience",
            description="Also trim once carrying the excess has cost this many rewrites; 0 for never.",
        ),
    ] = 1.0
    edit_weight: Annotated[
        float, Meta(ge=0, le=100, title="Weight of a blind edit", description="Against one reused string.")
    ] = 2.0
    stub_share: Annotated[
        float,
        Meta(
            ge=0,
            le=1,
            title="Largest stub",
            description="The share of a trimmed result that may stay as single lines; 0 for no stubs.",
        ),
    ] = 0.25

    def start(self, window: Window) -> list[Action]:
        return self.start_with(window, WEIGHTS)

    def start_with(self, window: Window, predictor: Predictor) -> list[Action]:
        """With other chances than the fitted ones, as cross-validation needs."""
        ranking = LeastValuable(window, predictor, self.edit_weight, self.stub_share)
        low, limit, used = self.low, window.budget.limit, window.used
        carried = 0.0

        def trim_when_due() -> None:
            nonlocal carried
            pool, in_pool = max(limit - used[0], 0), used[1] + used[2] + used[3]
            excess = in_pool - pool * low
            carried = carried + excess if excess > 0 else 0.0
            if excess > 0 and (
                in_pool > pool * self.high
                or (self.on_cold and window.is_cold)
                or self._has_paid(window, carried, pool * low)
            ):
                ranking.free_up(excess)
                carried = 0.0

        # A stub's size is known only once it is made, so the trimmer has the last word on the budget.
        backstop = Trimmer(window, None, ranking, Reason.LEAST_VALUABLE, high=self.high, low=self.low)
        return [trim_when_due, backstop]

    def _has_paid(self, window: Window, carried: float, kept: float) -> bool:
        """Whether reading `carried` tokens from the cache has cost more than writing `kept` anew would."""
        cache = window.cache
        rewrite = kept * (cache.write_multiplier - cache.read_multiplier)
        return self.patience > 0 and carried * cache.read_multiplier >= self.patience * rewrite
