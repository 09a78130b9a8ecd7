"""Telling the user's changes from the browser's echoes of older values.

With every click or key, the browser sends the URL and the value of every widget. Streamlit takes any that
differs from the server's for a change, even if the server's newer one is only still on its way. So each
redraw ends with its number in a hidden widget. The number that comes back tells which values have arrived.
"""

from dataclasses import dataclass, field
from typing import Any

import streamlit as st

_RECEIPT = "receipt"
_LAST_FINISHED = "last finished redraw"


@dataclass
class Echoes:
    """The values that the browser may hold for one widget, or for the URL, without the user's doing."""

    held: list[Any] = field(default_factory=list)
    """The latest value that the browser is known to hold. Empty if none is known."""
    on_the_way: list[tuple[int, Any]] = field(default_factory=list)
    """Values that were sent but may not have arrived, each with the number of the redraw that sent it."""

    def take_report(self, value: Any) -> bool:
        """Whether this value from the browser is the user's change."""
        self._read_receipt()
        if value in self.held or any(value == sent for _, sent in self.on_the_way):
            return False
        self.held = [value]
        return True

    def must_send(self, value: Any, *, is_reported: bool) -> bool:
        """A value is sent until it has arrived, since an interrupted redraw may lose it.

        One that the user has just set is not sent back, which would undo the keys pressed meanwhile.
        """
        self._read_receipt()
        if is_reported and self.held == [value] and not self.on_the_way:
            return False
        self.on_the_way.append((_this_redraw(), value))
        return True

    def _read_receipt(self) -> None:
        received = st.session_state.get(_RECEIPT) or 0
        if arrived := [value for redraw, value in self.on_the_way if redraw <= received]:
            self.held = arrived[-1:]
            self.on_the_way = [(redraw, value) for redraw, value in self.on_the_way if redraw > received]


def ask_for_receipt() -> None:
    """Call this last in a redraw: when its number comes back, all that was sent before it has arrived."""
    st.session_state[_LAST_FINISHED] = st.session_state[_RECEIPT] = _this_redraw()
    st.number_input("Redraw", step=1, key=_RECEIPT)


def _this_redraw() -> int:
    return int(st.session_state.get(_LAST_FINISHED, 0)) + 1
