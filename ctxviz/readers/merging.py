"""Several sessions shown as one, with threads named after their sessions and each call once."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ctxviz.model import Call, Session, Thread, without_shared_calls
from ctxviz.model.memo import inherit_columns
from ctxviz.readers.reading import capped


def merge(sessions: list[Session], name: str) -> Session:
    """The sessions' names must be distinct."""
    return Merger().merge(sessions, name)


class Merger:
    """Merges again as the sessions grow. A thread that did not change stays the same object."""

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        """By name, as last merged."""
        self._holders: dict[Hashable, str] = {}
        """By a call's id or time and its prompt size, the name of the first session that had such a call."""
        self._alike: set[str] = set()
        """The sessions that have a call like another's. Only they need the costly search for shared calls."""
        self._own_parts: dict[Session, Session] = {}
        """Each of those, less the calls that count in another."""
        self._renamed: dict[tuple[Thread, str], Thread] = {}

    def merge(self, sessions: list[Session], name: str) -> Session:
        if len(sessions) == 1:
            return sessions[0]
        sessions = self._note(sessions)
        if (alike := [each for each in sessions if each.name in self._alike]) != list(self._own_parts):
            self._own_parts = dict(zip(alike, without_shared_calls(alike), strict=True))
        stems = [str(PurePosixPath(session.name).with_suffix("")) for session in sessions]
        labels = stems if len(set(stems)) == len(stems) else [session.name for session in sessions]
        kept = [
            (thread, label if thread.name == "main" else f"{label}: {thread.name}")
            for session, label in zip(sessions, labels, strict=True)
            for thread in self._own_parts.get(session, session).threads
        ]
        earlier = {thread.name: thread for thread in self._renamed.values()}
        self._renamed = {key: self._renamed.get(key) or _renamed(*key, earlier.get(key[1])) for key in kept}
        notes = [f"{len(sessions)} sessions are shown as one"]
        n_logged = sum(session.n_calls for session in sessions)
        if n_shared := n_logged - sum(len(thread.calls) for thread, _ in kept):
            notes.append(f"{n_shared:,} calls that several of them share are counted once")
        projects = {session.project for session in sessions}
        return Session(
            tuple(sorted(self._renamed.values(), key=lambda thread: thread.role != "main")),
            project=projects.pop() if len(projects) == 1 else "",
            name=name,
            format="+".join(dict.fromkeys(session.format for session in sessions)),
            files=[file for session in sessions for file in session.files],
            warnings=notes + capped([f"{s.name}: {warning}" for s in sessions for warning in s.warnings]),
            assumed_model=max(session.assumed_model for session in sessions),
        )

    def parts(self) -> list[Session]:
        """Each session of the last merge of several, with the threads that it has there. It may have none."""
        renamed = {thread: new for (thread, _), new in self._renamed.items()}
        return [
            replace(
                each, threads=tuple(renamed[thread] for thread in self._own_parts.get(each, each).threads)
            )
            for each in self._sessions.values()
        ]

    def _note(self, sessions: list[Session]) -> list[Session]:
        """Take in the new calls. For an unchanged session the earlier object is returned, with its memos."""
        if not self._sessions.keys() <= {session.name for session in sessions}:
            self._sessions, self._holders, self._alike = {}, {}, set()
        for session in sessions:
            name, before = session.name, self._sessions.get(session.name)
            if before and _fields(before) == _fields(session):
                continue
            self._sessions[name] = session
            for call in _new_calls(session, before):
                mark = call.id or call.time
                holder = self._holders.setdefault((mark, call.usage and call.usage.prompt), name)
                if mark and holder != name:
                    self._alike |= {holder, name}
        return [self._sessions[session.name] for session in sessions]


def _fields(session: Session) -> dict[str, object]:
    return vars(session) | {"memo": None}


def _new_calls(session: Session, before: Session | None) -> Iterator[Call]:
    earlier = {thread.name: thread.calls for thread in before.threads} if before else {}
    for thread in session.threads:
        yield from thread.calls[_n_shared(earlier.get(thread.name, ()), thread.calls) :]


def _renamed(thread: Thread, name: str, earlier: Thread | None) -> Thread:
    renamed = replace(thread, name=name)
    if earlier:
        n_calls, n_spans = _n_shared(earlier.calls, thread.calls), _n_shared(earlier.spans, thread.spans)
        inherit_columns(renamed, earlier, same_calls=n_calls, same_spans=n_spans)
    return renamed


def _n_shared(old: Sequence[object], new: Sequence[object]) -> int:
    """A thread that has grown has the very same calls and spans as before, but for its last ones."""
    count = min(len(old), len(new))
    while count and old[count - 1] is not new[count - 1]:
        count -= 1
    return count
