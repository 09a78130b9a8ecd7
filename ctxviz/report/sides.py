"""A recording beside a replay, and where each of their figures comes from."""

from typing import NamedTuple

import numpy as np

from ctxviz.analysis.breaks import CacheBreak, find_breaks
from ctxviz.analysis.cache import reported_cache
from ctxviz.analysis.call_figures import size_basis
from ctxviz.analysis.run import Replay, Run
from ctxviz.model import Ints

_NAMES = ("Recorded", "Replayed")


class Side(NamedTuple):
    name: str
    """Recorded or Replayed."""
    run: Run

    @property
    def size_basis(self) -> str:
        return size_basis(self.run.thread) if self.run.timeline.is_recording else "modelled"

    @property
    def has_reported_reads(self) -> bool:
        is_as_it_was = self.run.timeline.is_recording and not self.run.assumptions.is_what_if
        return is_as_it_was and bool(reported_cache(self.run.thread).is_known.any())

    @property
    def cache_reads(self) -> Ints:
        """Reported where the log has them, as breaks are."""
        if not self.has_reported_reads:
            return self.run.cache.read
        reported = reported_cache(self.run.thread)
        return np.where(reported.is_known, reported.read, self.run.cache.read)

    @property
    def cache_basis(self) -> str:
        return "reported" if self.has_reported_reads else "modelled"

    @property
    def breaks(self) -> tuple[CacheBreak, ...]:
        return find_breaks(self.run.timeline, self.run.assumptions)

    @property
    def major_breaks(self) -> list[CacheBreak]:
        """Those that are counted wherever a number of breaks is given."""
        return [found for found in self.breaks if not found.is_minor]

    @property
    def lost_tokens(self) -> Ints:
        """Per call: what a break rewrote, unless it was a minor one."""
        lost = np.zeros(self.run.timeline.n_calls, np.int64)
        for found in self.major_breaks:
            lost[found.call] = found.lost_tokens
        return lost


def sides_of(*runs: Run) -> list[Side]:
    """Of a recording, and of its replay if one is given."""
    return list(map(Side, _NAMES, runs))


def replays_by_side(result: Replay) -> dict[str, Replay]:
    """The same for a whole session. The replay is left out if it is the recording."""
    return dict(zip(_NAMES, dict.fromkeys((result.baseline, result)), strict=False))
