"""Zips and agents' databases, opened into the log files that they hold. None is unpacked to disk."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path

from ctxviz.model import LogError
from ctxviz.readers.files import LogFile
from ctxviz.readers.inputs.content import UNREADABLE, Content, unreadable, zipfile
from ctxviz.readers.inputs.databases import (
    exported,
    holds_sessions,
    is_database,
)
from ctxviz.readers.inputs.limits import MAX_ARCHIVE_DEPTH, Allowance, longest_record
from ctxviz.readers.inputs.trees import Picked, Request, Tree, is_clutter, printable_name

_INSPECT_SUFFIX = ".eval"


def include(file: LogFile, stored: Path | bytes, request: Request, limit: int) -> None:
    label = file.content.label
    try:
        if not is_container(file, stored):
            request.files.append(file)
            return
        request.is_container = True
        Allowance(label, limit).take(file.content.size, verb="is")
        if is_zip(label):
            archive = stored if isinstance(stored, Path) else BytesIO(stored)
            request.files += list(_members(archive, file.content, Allowance(label, limit), request.errors))
        else:
            request.files += list(_sessions_in(stored, Allowance(label, limit)))
    except LogError as error:
        request.errors.append(error)


def is_container(file: LogFile, stored: Path | bytes) -> bool:
    """Whether it is a zip, or a known agent's database. Raises LogError for a damaged database."""
    label = file.content.label
    return is_zip(label) or (is_database(label) and holds_sessions(stored, file.content))


def is_zip(name: str) -> bool:
    return name.lower().endswith((".zip", _INSPECT_SUFFIX))


def _sessions_in(database: Path | bytes, allowance: Allowance) -> Iterator[LogFile]:
    tree = Tree()
    for session, packed in exported(database, allowance):
        name = f"{session}.jsonl"
        label = f"{allowance.label}/{name}"
        content = Content(label, partial(BytesIO, packed), len(packed), Allowance(label, allowance.limit))
        content.longest_record = allowance.limit
        yield tree.add(name, content)


def _members(
    stored: Path | BytesIO, whole: Content, allowance: Allowance, errors: list[LogError], depth: int = 1
) -> Iterator[LogFile]:
    label = whole.label
    try:
        archive = zipfile.ZipFile(stored)
    except (*UNREADABLE, ValueError) as error:
        raise unreadable(label, error) from None
    members = [
        member
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not member.filename.endswith("/") and not any(map(is_clutter, member.filename.split("/")))
    ]
    if label.lower().endswith(_INSPECT_SUFFIX):
        # The other members sum up the samples. A sample that was run again is in there twice.
        latest = {member.filename: member for member in members}
        members = [member for name, member in latest.items() if name.startswith("samples/")]
    if any(member.flag_bits & 1 for member in members):
        raise LogError(f"{label}: an encrypted zip; unpack it first")
    # A member is never read past the size that it declares.
    allowance.take(sum(member.file_size for member in members), len(members))
    tree = Picked()
    for member in members:
        name = printable_name(member.filename)
        content = Content(f"{label}/{name}", partial(archive.open, member), member.file_size, allowance)
        content.longest_record = min(longest_record(member.compress_size), whole.longest_record)
        if not is_zip(name):
            yield tree.add(name, content)
        elif depth == MAX_ARCHIVE_DEPTH:
            raise LogError(f"{allowance.label}: holds zips nested more than {MAX_ARCHIVE_DEPTH} deep")
        else:
            yield from _inner_members(content, allowance, errors, depth + 1)


def _inner_members(
    content: Content, allowance: Allowance, errors: list[LogError], depth: int
) -> list[LogFile]:
    """A damaged zip inside another costs only itself. It is held in memory, since reading a zip seeks."""
    try:
        if content.size > content.longest_record:
            raise content.too_long("this inner zip")
        with content.open() as stream:
            return list(
                _members(BytesIO(stream.read(content.longest_record)), content, allowance, errors, depth)
            )
    except LogError as error:
        if allowance.is_spent:
            raise
        errors.append(error)
        return []
