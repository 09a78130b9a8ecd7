"""The hits of a search, and when a block or a phrase entered, left and was needed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ctxviz.analysis.search import Hit, missed_at, needed_at, place_of, presence_of, stays_of
from ctxviz.analysis.wording import REASONS, listed, name_calls
from ctxviz.facts.labels import label_block
from ctxviz.model import Reason, Thread, Timeline
from ctxviz.report.tables import COUNT, Column, Table, title_of

_BEFORE, _AFTER = 12, 90


def stay_words(start: int, end: int, reason: Reason) -> str:
    if start >= end:
        return f"left at call {end + 1:,} before it was sent ({REASONS[reason]})"
    left = "stayed to the end" if reason is Reason.STAYS else f"left at call {end + 1:,} ({REASONS[reason]})"
    return f"entered at call {start + 1:,}, {left}"


def block_story(timeline: Timeline, source: int) -> str:
    """A recorded span's stays in a timeline, and the calls that missed it."""
    stays = [stay_words(*stay) for stay in stays_of(timeline, source)] or ["never in the prompt"]
    missed = missed_at(timeline, source)
    return "; ".join(stays[:3] + ["and so on"] * (len(stays) > 3)) + (
        f"; missed at {name_calls(missed)}" if missed else ""
    )


def phrase_story(timeline: Timeline, phrase: str) -> str:
    is_held, written_at, missed = presence_of(timeline, phrase)
    edges = np.flatnonzero(np.diff(is_held, prepend=False, append=False)).reshape(-1, 2).tolist()
    runs = [f"{start + 1}–{end}" if end > start + 1 else str(end) for start, end in edges]
    held = f"in the prompt at call{'s' * bool(is_held.sum() > 1)} {listed(runs)}" if runs else "in no prompt"
    written = f"; written by the model at {name_calls(written_at.tolist())}" if len(written_at) else ""
    return held + written + (f"; **missing at {name_calls(missed.tolist())}**" if len(missed) else "")


def hit_title(hit: Hit) -> str:
    return title_of(hit.thread, hit.source) if hit.source >= 0 else label_block(hit.block).title


def hits_table(
    hits: Sequence[Hit],
    phrase: str,
    sides: Sequence[str],
    timelines_of: Callable[[Thread], Sequence[Timeline]],
    thread_names: dict[Thread, str],
) -> Table[Hit]:
    """`timelines_of` gives one for each side. Threads have a column if there are `thread_names`."""

    def row(hit: Hit) -> Sequence[Any]:
        start, end = place_of(phrase, hit.block.text)
        around = hit.block.text[max(start - _BEFORE, 0) : end + _AFTER]
        excerpt = (
            "…" * (start > _BEFORE) + " ".join(around.split()) + "…" * (end + _AFTER < len(hit.block.text))
        )
        thread = [thread_names[hit.thread]] if thread_names else []
        needed = needed_at(hit.thread, hit.source)
        exits = (_exit(timeline, hit) for timeline in timelines_of(hit.thread))
        when = f"{needed[0] + 1:,}" + f" +{len(needed) - 1:,}" * (len(needed) > 1) if needed else None
        return excerpt, hit_title(hit), *thread, hit.call + 1, when, *exits

    spare = 175 * (2 - len(sides)) - 90 * bool(thread_names)
    columns = [
        Column("Excerpt", pixels=215 + spare // 2),
        Column("Block", pixels=150 + spare // 2),
        *([Column("Thread", pixels=90)] if thread_names else []),
        Column("Entered", COUNT, "The first call whose prompt held it.", 65),
        Column("Needed at", help="The first call that drew on it, and how many more: a proxy.", pixels=85),
        *(Column(f"Left, {side.lower()}", help="The first call without it.", pixels=175) for side in sides),
    ]
    return Table("hits", columns, hits, row)


def _exit(timeline: Timeline, hit: Hit) -> str:
    if hit.source < 0:
        return "a reply, never sent back"
    if not (stays := stays_of(timeline, hit.source)):
        return "never in the prompt"
    _, end, reason = stays[0]
    return "stays" if reason is Reason.STAYS else f"{end + 1:,}: {REASONS[reason]}"
