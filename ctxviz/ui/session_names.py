"""What the dashboard calls sessions and projects, so that no two in a list look alike.

The names are log text, escaped for nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from ctxviz.analysis.wording import counted
from ctxviz.facts.names import project_names, session_title
from ctxviz.readers import read_uploads
from ctxviz.report.masking import shortened
from ctxviz.store import SessionRow

Description = Sequence[str]
"""A title, and then what may tell it from others of that title, the most telling first."""

TITLE_LENGTH = 60
_SHARED_TITLE_LENGTH = 22
"""Short enough that the sidebar has room for what follows it."""
_AN_ID = re.compile(r"[0-9a-f]{8}")
_OPENING_BYTES = 200_000
_MOST_OPENINGS = 30


def told_apart(described: Mapping[str, Description]) -> dict[str, str]:
    """Each key's title, with as few details as make it distinct, or failing that a number."""
    namesakes = defaultdict(list)
    for key, (title, *_) in described.items():
        namesakes[title[: 2 * _SHARED_TITLE_LENGTH]].append(key)
    names = {key: title for key, (title, *_) in described.items()}
    for keys in (keys for keys in namesakes.values() if len(keys) > 1):
        group = [shortened(names[keys[0]], _SHARED_TITLE_LENGTH)] * len(keys)
        for details in zip(*(described[key][1:] for key in keys), strict=False):
            longer = [f"{name} · {detail}" for name, detail in zip(group, details, strict=True)]
            group = longer if len(set(longer)) > len(set(group)) else group
        names |= zip(keys, group, strict=True)
    taken: set[str] = set()
    for key, name in names.items():
        number = 1
        while names[key] in taken:
            names[key] = f"{name} ({(number := number + 1)})"
        taken.add(names[key])
    return names


def describe_rows(rows: Iterable[SessionRow], forks: Mapping[str, int]) -> dict[str, Description]:
    by_id = {row.id: row for row in rows}
    projects = project_names(row.project for row in by_id.values())
    return {
        id: (
            shortened(marked_title(row, forks.get(id)), TITLE_LENGTH),
            projects[row.project],
            started(row),
            counted(row.calls, "call"),
            row.model,
            row.name,
        )
        for id, row in by_id.items()
    }


@cache
def describe_paths(paths: tuple[Path, ...]) -> list[Description]:
    """A name that someone chose stays. The newest logs that are named by an id go by their first words."""
    written = dict.fromkeys(paths, 0.0)
    for path in paths:
        with suppress(OSError):
            written[path] = path.stat().st_mtime
    by_id = sorted((path for path in paths if _AN_ID.search(path.name)), key=written.__getitem__)
    times = {path: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" for path, at in written.items()}
    titles = {path: f"A log of {times[path]}" for path in by_id}
    titles |= {path: title for path in by_id[-_MOST_OPENINGS:] if (title := _first_words(path))}
    return [(titles.get(path, path.name), path.parent.name, times[path], path.name) for path in paths]


def marked_title(row: SessionRow, fork: int | None) -> str:
    return f"Fork {fork} · {row.title}" if fork else row.title


def started(row: SessionRow) -> str:
    return f"{row.started:%Y-%m-%d %H:%M}" if row.started else "undated"


def _first_words(path: Path) -> str:
    """From the log's opening alone, since it may be huge and may never be picked."""
    with suppress(OSError), path.open("rb") as log:
        for session in read_uploads([(path.name, log.read(_OPENING_BYTES))]).sessions:
            return shortened(session_title(session), TITLE_LENGTH)
    return ""
