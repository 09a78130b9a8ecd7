"""How a live agent's history differs from the one that it gave last, and which earlier steps survive that."""

from collections import defaultdict
from difflib import Match, SequenceMatcher

from ctxviz.live.entries import Entry, Moment

TELLING_RUN = 4
"""Two conversations are taken never to share this many messages in a row by chance."""


class HistoryEdit:
    """How the messages after the system's differ from the last step's. The first `shared` are the same."""

    def __init__(self, old: list[Entry], new: list[Entry], shared: int) -> None:
        self.old, self.new, self.shared = old, new, shared
        runs = _common_runs(old[shared:], new[shared:]) if shared < len(old) else []
        self._moved = {old[shared + a + n]: shared + b + n for a, b, size in runs for n in range(size)}
        self._edited: dict[Entry, int] = {}
        old_from = new_from = 0
        for a, b, size in runs:
            if size and a - old_from == b - new_from:
                self._edited |= {old[shared + a - n]: shared + b - n for n in range(1, a - old_from + 1)}
            old_from, new_from = a + size, b + size
        # Agents add a note for one call only, so the old history's last message need not be there.
        self._keeps_end = any(
            size >= TELLING_RUN and shared + a + size >= len(old) - 1 for a, _, size in runs
        )

    @property
    def is_same_conversation(self) -> bool:
        if self.shared == len(self.old) or self._keeps_end:
            return True
        has_request = any("user" in entry.roles for entry in self.old[: self.shared])
        return has_request and self.shared >= min(_first_answer(self.old), _first_answer(self.new))

    def keeps(self, start: int, stop: int) -> bool:
        """Whether the step that brought these old messages is still part of the conversation."""
        asks_anew = any(entry.roles == {"user"} for entry in self.new[self.shared : self.shared + 1])
        return self._keeps_end or stop <= self.shared or (start < self.shared and not asks_anew)

    def steps(self, moments: list[Moment], supplied: set[Entry], now: float) -> list[Moment]:
        """Steps for the new history: each old step whose last message is still there, then one for the rest.

        `supplied` are the memories and documents that stay. Each follows the message that it followed.
        """
        places = (
            {entry: place for place, entry in enumerate(self.old[: self.shared])} | self._moved | self._edited
        )
        following: defaultdict[int, list[Entry | Moment]] = defaultdict(list)
        place, is_there = -1, False
        for moment in moments:
            for entry in moment.arrived:
                if entry in supplied:
                    following[place].append(entry)
                elif entry.origin == "message" and entry.place is None:
                    place, is_there = places.get(entry, place), entry in places
            if is_there and place + 1 < len(self.new) and self._may_part_after(place):
                following[place].append(moment)
        for entry, place in self._moved.items():
            self.new[place].tokens, self.new[place].reported = entry.tokens, entry.reported
        # The first block may be first no longer, and its size includes the request's own.
        for entry in [entry for entry in moments[0].arrived if entry.blocks][:1]:
            (self.new[places[entry]] if entry in places else entry).tokens = []
        dealt = [Moment(now)]
        waiting: list[Entry | Moment] = []
        for place in range(-1, len(self.new)):
            if place >= 0:
                dealt[-1].arrived.append(self.new[place])
            waiting += following.get(place, ())
            if waiting and self._may_part_after(place):
                for each in waiting:
                    if isinstance(each, Moment):
                        dealt[-1].now = each.now
                        dealt.append(Moment(now))
                    else:
                        dealt[-1].arrived.append(each)
                waiting = []
        return dealt

    def _may_part_after(self, place: int) -> bool:
        """Nothing may come between the parts of a reply, or between a reply and its results."""
        if not 0 <= place < len(self.new) - 1:
            return True
        before, after = self.new[place].roles, self.new[place + 1].roles
        return "tool" not in after and "assistant" not in before & after


def reusing(old: list[Entry], new: list[Entry]) -> list[Entry]:
    """`new`, with the old entry in place of each that has not changed."""
    for a, b, size in _common_runs(old, new):
        new[b : b + size] = old[a : a + size]
    return new


def _common_runs(old: list[Entry], new: list[Entry]) -> list[Match]:
    return SequenceMatcher(None, [e.key for e in old], [e.key for e in new]).get_matching_blocks()


def _first_answer(messages: list[Entry]) -> int:
    """The place of the first reply to the user, or the end."""
    has_asked = False
    for place, entry in enumerate(messages):
        if has_asked and "assistant" in entry.roles:
            return place
        has_asked |= "user" in entry.roles
    return len(messages)
