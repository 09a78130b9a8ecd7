"""Saved sessions and policies."""

from ctxviz.store.database import NoSuchSession, StoreError
from ctxviz.store.edits import EditedCopy
from ctxviz.store.importing import ImportReport, discover
from ctxviz.store.overview import Day, Overview, Ranked
from ctxviz.store.searching import SORTS, Choices, Filter, Page, SessionRow
from ctxviz.store.store import Store
from ctxviz.store.writing import Added

__all__ = [
    "SORTS",
    "Added",
    "Choices",
    "Day",
    "EditedCopy",
    "Filter",
    "ImportReport",
    "NoSuchSession",
    "Overview",
    "Page",
    "Ranked",
    "SessionRow",
    "Store",
    "StoreError",
    "discover",
]
