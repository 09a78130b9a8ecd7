"""The vocabulary that every other layer shares."""

from ctxviz.errors import CtxvizError, LogError, PolicyError
from ctxviz.model.arrays import Flags, Floats, Ints, batches, read_only, sum_between
from ctxviz.model.block import INPUT_SLOTS, Block, Kind, Slot
from ctxviz.model.draft import Arrival, CallDraft, SessionDraft, ThreadDraft
from ctxviz.model.index import Pairing, natural_departures, natural_ends, request_of, without_shared_calls
from ctxviz.model.memo import memoized
from ctxviz.model.record import (
    NEVER,
    Call,
    Departure,
    Event,
    EventKind,
    Form,
    Pass,
    Reason,
    Session,
    Span,
    Stated,
    Thread,
    ThreadRole,
    Usage,
)
from ctxviz.model.timeline import ExtraCall, Recovery, Timeline

__all__ = [
    "INPUT_SLOTS",
    "NEVER",
    "Arrival",
    "Block",
    "Call",
    "CallDraft",
    "CtxvizError",
    "Departure",
    "Event",
    "EventKind",
    "ExtraCall",
    "Flags",
    "Floats",
    "Form",
    "Ints",
    "Kind",
    "LogError",
    "Pairing",
    "Pass",
    "PolicyError",
    "Reason",
    "Recovery",
    "Session",
    "SessionDraft",
    "Slot",
    "Span",
    "Stated",
    "Thread",
    "ThreadDraft",
    "ThreadRole",
    "Timeline",
    "Usage",
    "batches",
    "memoized",
    "natural_departures",
    "natural_ends",
    "read_only",
    "request_of",
    "sum_between",
    "without_shared_calls",
]
