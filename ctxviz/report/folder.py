"""The sessions of a folder, replayed together and kept apart."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ctxviz.analysis.call_figures import size_basis
from ctxviz.analysis.findings import Finding, session_findings
from ctxviz.analysis.findings.finding import ranked
from ctxviz.analysis.run import Replay
from ctxviz.model import Session
from ctxviz.readers.loading import sessions_at
from ctxviz.readers.merging import Merger
from ctxviz.report.summaries import headline_figures
from ctxviz.report.tables import COUNT, DOLLARS, Column, Table

_HEADINGS = {"Cost": "Cost", "Peak context": "Peak", "Cache hit rate": "Hits", "Fault calls": "Faults"}
"""By the labels of the headline figures."""


class Member(NamedTuple):
    """One session of a folder. The members' figures add up to the folder's."""

    replay: Replay
    """Of the calls that count in this session, which may be none."""
    shared_calls: int
    """Its other calls, which count in a fork of it."""

    @property
    def name(self) -> str:
        return self.replay.session.name


class Folder(NamedTuple):
    session: Session
    """With the threads of all, as `load` gives it."""
    parts: list[tuple[Session, int]]
    """If there are several: each with its threads in `session`, and how many calls it has lost to forks."""

    @classmethod
    def read(cls, path: Path, model: str | None) -> "Folder":
        sessions, refusals = sessions_at(path, model)
        merger = Merger()
        merged = merger.merge(sessions, path.resolve().name)
        pairs = zip(sessions, merger.parts(), strict=False)
        parts = [(part, whole.n_calls - part.n_calls) for whole, part in pairs]
        # The first warning of a merge says that the sessions are shown as one.
        merged.warnings[:] = merged.warnings[bool(parts) :] + refusals
        return cls(merged, parts)

    def members(self, whole: Replay) -> list[Member]:
        """The costliest first. `whole` is a replay of `session`."""
        runs = {run.thread: run for run in whole.threads}
        members = [
            Member(
                Replay(part, whole.policy, whole.assumptions, tuple(runs[t] for t in part.threads)), shared
            )
            for part, shared in self.parts
        ]
        return sorted(members, key=lambda member: _cost(member.replay), reverse=True)


def findings_by_session(whole: Replay, members: Sequence[Member]) -> list[tuple[str, Finding]]:
    """The most serious first, each with its session's name and weighed against that session's bill."""
    replays = [member.replay for member in members] or [whole]
    named = {id(found): (each.session.name, found) for each in replays for found in session_findings(each)}
    return [named[id(found)] for found in ranked(found for _, found in named.values())]


def sessions_table(members: Sequence[Member], name: Callable[[str], str] = str) -> Table[Member]:
    def row(member: Member) -> Sequence[Any]:
        totals = member.replay.totals
        figures = {figure.label: figure.text for figure in headline_figures(member.replay)}
        texts = (figures[label] if totals.calls else None for label in _HEADINGS)
        shared = [member.shared_calls] * has_forks
        n_findings = len(session_findings(member.replay))
        return name(member.name), totals.calls, *shared, totals.billed_cost_usd, *texts, n_findings

    has_forks = any(member.shared_calls for member in members)
    columns = [
        Column("Session"),
        Column("Calls", COUNT),
        *[Column("Shared", COUNT)] * has_forks,
        Column("Billed", DOLLARS),
        *(Column(heading, COUNT) for heading in _HEADINGS.values()),
        Column("Findings", COUNT),
    ]
    return Table("sessions", columns, members, row)


def sessions_note(whole: Replay, members: Sequence[Member]) -> str:
    """Where the figures of `sessions_table` come from."""
    sizes = size_basis(*whole.session.threads) if whole.policy.as_recorded else "modelled"
    note = f"Billed is from reported usage. Cost and hits are modelled, peaks {sizes}, faults estimated."
    has_forks = any(member.shared_calls for member in members)
    return note + " Shared calls count in a fork's row, and not in this one." * has_forks


def _cost(replay: Replay) -> tuple[float, float]:
    return replay.totals.modelled_cost_usd or 0, replay.totals.relative_cost
