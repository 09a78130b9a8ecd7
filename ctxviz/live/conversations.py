"""Finds the conversation that a request belongs to, for the proxy and the frameworks' hooks alike."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import Any
from uuid import uuid4

from ctxviz.dialects.shapes import DIALECTS, as_plain
from ctxviz.engine.feed import Embed
from ctxviz.engine.policy import Policy
from ctxviz.live.assembler import Assembler
from ctxviz.live.edits import TELLING_RUN
from ctxviz.live.writers import Summarizer

_MOST_CONVERSATIONS = 256
"""Beyond these, the one that was idle longest is forgotten. If it goes on, its policy starts anew."""
_LONGEST_REPLY = 32
"""In messages. A Responses reply has one for each of its parts."""


class _History:
    """A request's messages, read from the end and only as far as needed.

    Only what the model reads counts, since agents move cache markers and rewrite their system text.
    """

    def __init__(self, messages: Sequence[Any], dialect: str) -> None:
        self._messages, self._dialect = messages, dialect
        self.length = len(messages)

    def said(self, at: int, roles: tuple[str, ...] = ("user", "assistant", "tool")) -> tuple[Hashable, ...]:
        blocks = DIALECTS[self._dialect].read(as_plain(self._messages[at])) if 0 <= at < self.length else ()
        return tuple(block.content for block in blocks if block.role in roles)

    @cached_property
    def opening(self) -> int:
        asked = (self.said(at, ("user",)) for at in range(self.length))
        return hash((self._dialect, next(filter(None, asked), ())))

    def marks(self) -> Iterator[int]:
        """A hash for each reply in its place, newest first, and last the opening's."""
        for at in self._replies():
            yield hash((self.opening, at, self.said(at - 1), self.said(at)))
        yield self.opening

    def tails(self) -> Iterator[int]:
        """For the newest replies: a hash of the few messages that end in it, wherever they stand."""
        for at in islice(self._replies(), _LONGEST_REPLY):
            if all(run := [self.said(place) for place in range(at - TELLING_RUN + 1, at + 1)]):
                yield hash((self._dialect, *run))

    def _replies(self) -> Iterator[int]:
        return (at for at in reversed(range(self.length)) if self.said(at, ("assistant",)))


@dataclass(eq=False)
class Conversation:
    name: Hashable
    """What the framework calls it, or None."""
    assemblers: dict[str, Assembler] = field(default_factory=dict)
    """By model."""
    label: str = field(default_factory=lambda: uuid4().hex[:8])
    """Its thread's name in a log. The framework's name could be a user's address."""
    marks: set[int] = field(default_factory=set)
    """The newest mark of each of its requests."""
    opening: int = 0
    mark: int = 0
    tail: int | None = None
    length: int = 0
    ending: int = 0
    """These five are of its last request."""
    was_answered: bool = False

    def leads_to(self, history: _History) -> bool:
        """The same request again is a retry after a failure, or else someone else who asks the same."""
        is_longer = history.length > self.length or not self.was_answered
        return is_longer and hash(history.said(self.length - 1)) == self.ending


class Conversations:
    """A request is taken to continue the conversation whose replies it repeats. Threads may share this."""

    def __init__(
        self, policy: Policy | None, summarize: Summarizer | None = None, embed: Embed | None = None
    ) -> None:
        self._policy, self._summarize, self._embed = policy, summarize, embed
        self._idle: list[Conversation] = []
        """Those that nobody has taken, the latest first."""
        self._lock = Lock()

    def take(self, messages: Sequence[Any], dialect: str, name: Hashable = None) -> Conversation:
        """The request's conversation, which no other request gets until it is put back."""
        history = _History(messages, dialect)
        with self._lock:
            found = self._find(history, name)
            self._idle = [each for each in self._idle if each is not found]
        found.opening, found.mark = history.opening, next(history.marks())
        found.tail, found.ending = next(history.tails(), None), hash(history.said(history.length - 1))
        found.length, found.was_answered = history.length, False
        found.marks.add(found.mark)
        return found

    def put_back(self, conversation: Conversation) -> None:
        with self._lock:
            self._idle = [conversation, *self._idle][:_MOST_CONVERSATIONS]

    def assembler(
        self, conversation: Conversation, model: str, dialect: str, markers: str
    ) -> Assembler | None:
        """None without a policy."""
        if self._policy and model not in conversation.assemblers:
            conversation.assemblers[model] = Assembler(
                self._policy,
                model,
                summarize=self._summarize,
                embed=self._embed,
                dialect=dialect,
                markers=markers,
            )
        return conversation.assemblers.get(model)

    def _find(self, history: _History, name: Hashable) -> Conversation:
        named = [each for each in self._idle if each.name == name]
        known: list[Conversation] = []
        mark = history.opening
        for n_newer, mark in enumerate(history.marks() if named else ()):
            if known := [each for each in named if mark in each.marks]:
                current = [each for each in known if each.mark == mark]
                # Its last message may be gone: agents add a note for one call only, and users edit theirs.
                # But a first request's replies are examples, with which other conversations open too.
                edited = (each for each in current if n_newer or len(each.marks) > 1)
                if found := [each for each in current if each.leads_to(history)] or list(edited):
                    return found[0]
                break
        # The agent may have dropped old messages itself, which moves all the others.
        tails = set(islice(history.tails(), 1, None))
        if found := [each for each in named if each.tail in tails]:
            return found[0]
        # A sub-agent inherits the name, and opens otherwise.
        if name is not None and (found := [each for each in named if each.opening == history.opening]):
            return found[0]
        if not known or mark == history.opening:
            return Conversation(name)
        # A fork or a rewind. It starts from the same trims, and the other branch keeps its own.
        copies = {
            model: Assembler.restore(each.state(), summarize=self._summarize, embed=self._embed)
            for model, each in known[0].assemblers.items()
        }
        return Conversation(name, copies)
