"""Telling that a log is an edited copy of a stored one, as after a redaction."""

import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select

from ctxviz.model import Block, Kind, LogError, Session
from ctxviz.model.index import content_marks
from ctxviz.store.joining import owners_of
from ctxviz.store.packing import (
    PackedFile,
    PackedLog,
    base_name,
    continues,
    digest_of,
    is_intact,
    unpack,
    unpack_record,
    words_in,
)
from ctxviz.store.preparing import Prepared, derive
from ctxviz.store.schema import sessions
from ctxviz.store.writing import Added, of_same_origin, read_log, read_records

_MOST_TWINS = 5
"""Of the sessions with the same start and number of calls, only the nearest in size are compared."""
_PLACEHOLDER = re.compile(
    r"\[[^\]\n]{1,40}\]|<[^>\n]{1,40}>|\S*(?:\*\*\*|xxx|███|…|redact|remov|mask|hidden|censor)\S*",
    re.IGNORECASE,
)
_NEW_WORDS_SHARE = 0.25
_WORD = re.compile(r"\w+")


class EditedCopy(NamedTuple):
    """A log that was imported while the store has another version of it, with text that this one lacks."""

    added: Added
    other_versions: list[str]
    """The ids of those sessions."""
    is_earlier_state: bool
    """Whether this log is merely the start of each of them."""
    prepared: Prepared

    @property
    def notice(self) -> str:
        if self.is_earlier_state:
            return f"The stored copy of {self.prepared.log.name} is longer, and was left as it is."
        return (
            f"The store has another version of {self.prepared.log.name} "
            f"(id {', '.join(self.other_versions)}), and still keeps text from it that this file lacks."
        )


def edited_copy(connection: Connection, prepared: Prepared, added: Added) -> EditedCopy | None:
    """`added` is what became of the log."""
    for owner, stored in owners_of(connection, prepared):
        return _edited_part(owner, stored, prepared, added)
    rows = _candidates(connection, prepared, added)
    if not rows:
        return None
    records = read_records(connection, [row.number for row in rows])
    session = unpack_record(prepared.record) or unpack(prepared.log)
    ids, is_earlier_state = [], True
    for row in rows:
        with suppress(LogError):
            if row.id != added.id:
                old = unpack_record(records.get(row.number, b"")) or unpack(read_log(connection, row))
                if not _are_versions(old, session):
                    continue
            log, stored = prepared.log, read_log(connection, row)
            # A sub-agent's file that did not come along is no edit.
            names = set(map(base_name, log.files))
            parts = [file for file in stored.files[1:] if base_name(file) in names]
            stored = stored._replace(files=stored.files[:1] + parts)
            if not stored.files or continues(log, stored):
                continue
            is_shorter = continues(stored, log) or (
                row.id == added.id and row.calls > len(prepared.figures.marks)
            )
            if is_shorter or words_in(stored) - words_in(log):
                ids.append(row.id)
                is_earlier_state &= is_shorter
    return EditedCopy(added, ids, is_earlier_state, prepared) if ids else None


def _edited_part(owner: Row[Any], stored: PackedLog, prepared: Prepared, added: Added) -> EditedCopy | None:
    """An edited sub-agent's file would take the place of that file alone."""
    new = {base_name(file): file.data for file in prepared.log.files}
    edited = stored._replace(files=[PackedFile(f.name, new.get(base_name(f), f.data)) for f in stored.files])
    if edited.files == stored.files or continues(edited, stored) or not is_intact(stored):
        return None
    is_shorter = continues(stored, edited)
    if not (is_shorter or words_in(stored) - words_in(edited)):
        return None
    return EditedCopy(added, [owner.id], is_shorter, derive(edited._replace(digest=digest_of(edited.files))))


def _candidates(connection: Connection, prepared: Prepared, added: Added) -> list[Row[Any]]:
    """A few sessions, all found by index, so that the work does not grow with the store."""
    rows = [*of_same_origin(connection, prepared), *_twins(connection, prepared)]
    if added.status == "unchanged":
        rows[:0] = connection.execute(select(sessions).where(sessions.c.id == added.id))
    format, digest = prepared.figures.headline.format, prepared.log.digest
    return list({row.id: row for row in rows if row.format == format and row.digest != digest}.values())


def _twins(connection: Connection, prepared: Prepared) -> list[Row[Any]]:
    column, own = sessions.c, prepared.figures.headline
    query = select(sessions).where(
        column.calls == own.calls, column.started == own.started, column.format == own.format
    )
    # One more each way, since the log itself is among them.
    query = query.limit(_MOST_TWINS + 1)
    rows = [
        *connection.execute(query.where(column.peak >= own.peak).order_by(column.peak)),
        *connection.execute(query.where(column.peak < own.peak).order_by(column.peak.desc())),
    ]
    if own.started is None:
        # Redacting gives names such as run.redacted.json.
        stem = PurePosixPath(prepared.log.files[0].name).name.partition(".")[0]
        least, most = own.peak * 0.8 - 50, own.peak * 1.25 + 50
        rows = [row for row in rows if stem in row.main_file or least <= row.peak <= most]
    return sorted(rows, key=lambda row: abs(row.peak - own.peak))[: _MOST_TWINS + 1]


def _are_versions(old: Session, new: Session) -> bool:
    """Editing a log's text leaves the times and usage of its calls as they were."""
    old_stamps, new_stamps = _stamps(old), _stamps(new)
    if not (old_stamps and new_stamps):
        return _is_redaction(old, new)
    if old.id == new.id:
        return old_stamps <= new_stamps or new_stamps <= old_stamps
    # A fork has an id of its own, but the same text.
    return old_stamps == new_stamps and content_marks(old) != content_marks(new)


def _stamps(session: Session) -> set[str]:
    return {
        repr((call.time, call.usage) if call.time and call.usage else (call.time, call.usage, call.id))
        for thread in session.threads
        for call in thread.calls
        if call.time or call.usage or call.id
    }


def _blocks(session: Session) -> list[Block]:
    sent = [span.block for thread in session.threads for span in thread.spans]
    replies = [block for thread in session.threads for block in thread.calls[-1].reply]
    return [block for block in sent + replies if block.kind is not Kind.UNLOGGED]


def _is_redaction(old: Session, new: Session) -> bool:
    """With only text to go by: the same messages, in which words are gone or placeholders have come.

    Under the same file name, a few words of any kind may have come.
    """
    before, after = _blocks(old), _blocks(new)
    if [block.role for block in before] != [block.role for block in after]:
        return False
    changed = [(a.text, b.text) for a, b in zip(before, after, strict=True) if a.text != b.text]
    most = _NEW_WORDS_SHARE if old.name == new.name else 0
    return bool(changed) and all(_share_of_new_words(*texts) <= most for texts in changed)


def _share_of_new_words(before: str, after: str) -> float:
    words = set(_WORD.findall(_PLACEHOLDER.sub(" ", after)))
    return len(words - set(_WORD.findall(before))) / max(len(words), 1)
