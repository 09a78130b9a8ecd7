"""What a session cost, in the form that is summed: by quarter of an hour, by call, and by tool and file.

Every time zone is a whole number of quarters from UTC, so any day is a sum of quarters. Calls are needed only
for a thread that a period cuts, or that shares some with a fork.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import Struct, msgpack

from ctxviz.analysis.amounts import PARTS

if TYPE_CHECKING:
    from ctxviz.analysis.accounts import Account

QUARTER_SECONDS = 900
TOKEN_KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
AMOUNTS = (
    *("calls", "prompt_tokens", "reported_calls", *TOKEN_KINDS),
    *("cost", "breaks_cost", "lost_tokens", *PARTS),
)

Basis = Literal["billed", "modelled", "unpriced"]
Subject = tuple[str, float, float, int, bool]
"""The fields of a `Share`."""


class Tally(Struct, array_like=True, gc=False):
    """One call, or the sum of calls that are alike and began in one quarter of an hour."""

    time: float | None
    """Of the earliest."""
    model: str
    basis: Basis
    cause: str
    """Of the cache break at each call, if there was one."""
    amounts: tuple[float, ...]
    """As AMOUNTS names them."""


class ThreadSums(Struct, array_like=True, gc=False):
    keys: list[int | None]
    """Its `call_keys`."""
    quarters: list[Tally]


class SessionSums(Struct, array_like=True, gc=False, tag=1):
    """A change to any shape in this file needs a new tag, so that what is stored is not misread."""

    agent: str
    threads: list[ThreadSums]


class Ledger(NamedTuple):
    """Encoded apart, since most questions need only the first. The others have an item for each thread."""

    sums: bytes
    subjects: bytes
    calls: bytes
    accounts: bytes


decode_sums = msgpack.Decoder(SessionSums).decode
decode_subjects = msgpack.Decoder(list[dict[str, list[Subject]]]).decode
decode_calls = msgpack.Decoder(list[list[Tally]]).decode


def ledger_of(
    agent: str,
    keys: Sequence[list[int | None]],
    calls: list[list[Tally]],
    accounts: Sequence["Account"] = (),
) -> Ledger:
    """Without accounts, no cost belongs to any tool or file."""
    sums = SessionSums(agent, [ThreadSums(k, _by_quarter(c)) for k, c in zip(keys, calls, strict=True)])
    subjects = [{"tool": account.rows("tool"), "file": account.rows("file")} for account in accounts]
    arrays = msgpack.encode(accounts, enc_hook=lambda array: (array.dtype.str, array.tobytes()))
    return Ledger(*map(msgpack.encode, (sums, subjects, calls)), zlib.compress(arrays, 1))  # type: ignore[call-arg]


def decode_accounts(data: bytes) -> list["Account"]:
    import numpy as np

    from ctxviz.analysis.accounts import Account, Charge

    def arrays(encoded: Iterable[Any]) -> list[Any]:
        return [np.frombuffer(content, dtype) for dtype, content in encoded]

    return [
        Account(tuple(Charge(*arrays(charge)) for charge in charges), *arrays(columns), tuple(names))  # type: ignore[call-arg]
        for charges, *columns, names in msgpack.decode(zlib.decompress(data))
    ]


def summed(rows: Sequence[Sequence[float]]) -> tuple[float, ...]:
    return tuple(map(sum, zip(*rows, strict=True))) or (0,) * len(AMOUNTS)


def _by_quarter(calls: list[Tally]) -> list[Tally]:
    groups: dict[tuple[float | None, str, Basis, str], list[Tally]] = defaultdict(list)
    for call in calls:
        quarter = None if call.time is None else call.time // QUARTER_SECONDS
        groups[quarter, call.model, call.basis, call.cause].append(call)
    return [
        Tally(
            min((call.time for call in some if call.time is not None), default=None),
            *(model, basis, cause),
            summed([call.amounts for call in some]),
        )
        for (_, model, basis, cause), some in groups.items()
    ]
