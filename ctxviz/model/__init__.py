"""The vocabulary that every other layer shares."""

from ctxviz.model.arrays import Flags, Floats, Ints, batches, sum_between
from ctxviz.model.block import INPUT_SLOTS, Block, Kind, Slot
from ctxviz.model.call import Call, Event, Usage
from ctxviz.model.errors import CtxvizError, LogError, PolicyError
from ctxviz.model.memo import memoized
from ctxviz.model.session import Session, Thread
from ctxviz.model.span import NEVER, Form, Reason, Span
from ctxviz.model.timeline import ExtraCall, Timeline
from ctxviz.model.undo import natural_ends, natural_exits

__all__ = [
    "INPUT_SLOTS",
    "NEVER",
    "Block",
    "Call",
    "CtxvizError",
    "Event",
    "ExtraCall",
    "Flags",
    "Floats",
    "Form",
    "Ints",
    "Kind",
    "LogError",
    "PolicyError",
    "Reason",
    "Session",
    "Slot",
    "Span",
    "Thread",
    "Timeline",
    "Usage",
    "batches",
    "memoized",
    "natural_ends",
    "natural_exits",
    "sum_between",
]
