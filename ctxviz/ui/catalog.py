"""The sessions that can be opened: samples, paths given at the start, and the store.

Every browser tab shares one parsed copy of each, in a cache of bounded size.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from hashlib import blake2b
from pathlib import Path
from typing import cast

import streamlit as st

from ctxviz.engine import Policy
from ctxviz.model import CtxvizError, LogError, Session
from ctxviz.readers import SourceFile, load, read_paths, survey
from ctxviz.readers.following import Follower
from ctxviz.store import Added, EditedCopy, NoSuchSession, SessionRow, Store, StoreError
from ctxviz.store.database import describe, find_url
from ctxviz.ui.access import is_shared
from ctxviz.ui.session_names import Description, describe_paths, describe_rows, told_apart
from ctxviz.ui.shelf import Shelf, size_of

CAPACITY = 200_000_000
"""The most that all parsed logs may take together, in the characters that `size_of` counts."""
RECENT_STORED = 30
FIRST_SAMPLE = "scripted-coding-run"
UNSTORED = "not-stored"
"""The key of an upload that the store could not take, which its tab alone holds."""

stored_at_start: list[str] = []
"""The ids that the command was given."""

_paths: dict[str, tuple[Path, str | None]] = {}
_shelf: Shelf[Session | Follower] = Shelf(CAPACITY, lambda item: size_of(_session_in(item)))
"""Keyed by a session's key and its version, which is empty for a sample, and for a path's follower."""


def bundled(name: str) -> Path:
    """A file that stands at the top of a checkout, and inside the package once it is installed."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).exists() else package.parent / name


@cache
def _samples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("sample_sessions").glob("scripted-*"))}


def open_at_start(paths: Sequence[Path], model: str | None) -> list[CtxvizError]:
    """Offer these logs. The first readable one is parsed now, and each later one when it is picked.

    A file that is named, and that its agent has only begun, counts as readable.
    Returns why those before it and a folder's other files were skipped, and raises if none can be read.
    """
    passed_over: list[CtxvizError] = []
    for given in paths:
        if not given.exists():
            raise LogError(f"{given}: no such file or folder")
        logs, unreadable = survey(given) if given.is_dir() else ([], [])
        passed_over += read_paths(unreadable).refused
        for path in logs or [given]:
            _paths[key_of(path)] = path, model
    skipped: list[CtxvizError] = []
    for key, (path, _) in (offered := list(_paths.items())):
        try:
            found = _follower(key)
            if found.problem and not (found.has_not_begun and (path in paths or len(offered) == 1)):
                load(path, model=model)  # For its refusal, in the words that the commands use.
            return passed_over + skipped
        except CtxvizError as error:
            skipped.append(error)
            _shelf.discard((key, ""))
            del _paths[key]
    if len(skipped) > 1:
        raise LogError(f"{skipped[0]} (none of the {len(skipped):,} files is a readable log)")
    if skipped:
        raise skipped[0]
    return []


def key_of(path: Path) -> str:
    return f"file-{blake2b(bytes(path.resolve()), digest_size=5).hexdigest()}"


def default_key() -> str:
    """What was named at the start, else the user's latest stored session, else a sample."""
    keys = [*_paths, *stored_at_start]
    with suppress(StoreError):
        keys = keys or ([] if is_shared() else store().ids())
    return next(iter(keys), FIRST_SAMPLE)


def is_sample(key: str) -> bool:
    return key in _samples()


def is_from_store(key: str) -> bool:
    return key not in ("", UNSTORED) and key not in _paths and not is_sample(key)


def can_follow(key: str) -> bool:
    return key in _paths


def follower(key: str) -> Follower:
    if found := _shelf.find((key, "")):
        return cast(Follower, found)
    with st.spinner("Reading the log…"):
        return _follower(key)


def _follower(key: str) -> Follower:
    return cast(Follower, _shelf.get((key, ""), partial(Follower, *_paths[key], may_wait=True)))


def store() -> Store:
    if not (opened := _opened_stores()):
        place = cache(st.empty)
        opened.append(Store(progress=lambda share, _: place().progress(share, "Cleaning stored logs…")))
        if place.cache_info().currsize:
            place().empty()
    return opened[0]


@st.cache_resource(show_spinner=False)
def _opened_stores() -> list[Store]:
    """The store is opened outside this cache, which would draw its progress bar again at every use."""
    return []


def store_location() -> str:
    """Where the store is, worded to end a sentence such as "Sessions are kept in ..."."""
    return "the team's store" if is_shared() else store().location


def explained(error: CtxvizError) -> str:
    """The error's text. On a team's server, database details go to the server's log and not to visitors."""
    if isinstance(error, NoSuchSession):
        return "That session is not in the store: it was deleted, or has joined another"
    if is_shared() and isinstance(error, StoreError) and describe(find_url(None)) in str(error):
        logging.getLogger("ctxviz").error("%s", error)
        return "the team's store has a problem; the server's log has the details"
    return str(error)


def session_for(key: str) -> Session:
    """A sample or a stored session. Raises CtxvizError if it is gone or cannot be read."""
    if is_sample(key):
        return _shared(key, "", partial(load, _samples()[key]))
    try:
        return _shared(key, store().version(key), partial(store().load, key))
    except StoreError as error:
        raise StoreError(explained(error)) from None


def _shared(key: str, version: str, read: Callable[[], Session]) -> Session:
    if found := _shelf.find((key, version)):
        return _session_in(found)
    with st.spinner("Reading the log…"):
        return _session_in(_shelf.get((key, version), read))


def _session_in(item: Session | Follower) -> Session:
    return item.session if isinstance(item, Follower) else item


def keep(session: Session, sources: Sequence[SourceFile], if_edited: Callable[[EditedCopy], object]) -> Added:
    """Store an upload. One that is new to the store is not parsed again."""
    added = store().add(session, sources, if_edited=if_edited)
    if added.status == "added":
        _shelf.get((added.id, store().version(added.id)), lambda: session)
    return added


def delete(key: str) -> None:
    """Does nothing if another tab or user has deleted the session already."""
    if store().find([key]):
        version = store().version(key)
        store().delete(key)
        _shelf.discard((key, version))


def choices(opened: dict[str, str]) -> dict[str, str]:
    """Names by key, with those that this tab opened. They are distinct, since a select box goes by name."""
    rows: dict[str, SessionRow] = {}
    with suppress(StoreError):
        rows = {row.id: row for row in store().search(limit=RECENT_STORED, counts_findings=False).rows}
        rows |= store().find(filter(is_from_store, opened))
    others = [(key, name) for key, name in opened.items() if key not in rows]
    return _names(tuple(_paths), tuple(rows.values()), tuple(others))


@lru_cache(1)
def _names(
    files: tuple[str, ...], rows: tuple[SessionRow, ...], others: tuple[tuple[str, str], ...]
) -> dict[str, str]:
    """Cached, since every move of a slider asks."""
    paths = tuple(_paths[key][0] for key in files)
    described: dict[str, Description] = dict(zip(files, describe_paths(paths), strict=True))
    described |= describe_rows(rows, store().fork_numbers(row.id for row in rows) if rows else {})
    for key in _samples():
        described[key] = [f"Sample: {key.removeprefix('scripted-').replace('-', ' ')} (scripted)"]
    return told_apart(described | {key: [name] for key, name in others if key not in described})


def names_of(rows: Sequence[SessionRow]) -> list[str]:
    return list(told_apart(describe_rows(rows, store().fork_numbers(row.id for row in rows))).values())


def saved_policies() -> dict[str, Policy]:
    with suppress(StoreError):
        return store().policies()
    return {}
