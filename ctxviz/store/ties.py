"""The ids by which a log's files belong to other logs, as hashes."""

from contextlib import suppress
from typing import NamedTuple

from ctxviz.model import LogError, Session
from ctxviz.model.index import stable_hash
from ctxviz.readers.detection import detect
from ctxviz.readers.formats import FINDS_ITS_PARTS
from ctxviz.store.packing import PackedLog, as_log_file, base_name

_HAVE_A_FILE_PER_AGENT = {*FINDS_ITS_PARTS, "codex"}


class Ties(NamedTuple):
    holds: list[int]
    """A key for each agent in the log that has an id, that of its main file first."""
    parent: list[int]
    """The key of the log that it is a part of, if it is a sub-agent's alone."""
    forked_from: list[int]


def ties_of(log: PackedLog, session: Session) -> Ties:
    format, ties = session.format, Ties([], [], [])
    for file in log.files if format in _HAVE_A_FILE_PER_AGENT else []:
        # A file of notes, such as a sub-agent's description, is in no format.
        with suppress(LogError):
            found = detect(opened := as_log_file(file))
            if found.is_part:
                # A part that names no parent bears its parent's id.
                own = [found.session_id] if found.parent_id else [found.session_id, base_name(file)]
                ties.holds.append(stable_hash(format, *own))
            if file is not log.files[0]:
                continue
            if found.is_part:
                ties.parent.append(stable_hash(format, found.parent_id or found.session_id))
            elif hasattr(found.reader, "forked_from") and (
                id := found.reader.forked_from(opened.first_record())
            ):
                ties.forked_from.append(stable_hash(format, id))
    if session.id and not ties.parent:
        ties.holds.insert(0, stable_hash(format, session.id))
    return ties
