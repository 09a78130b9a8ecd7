"""Saved sessions and policies."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctxviz.store.database import NoSuchSession as NoSuchSession
    from ctxviz.store.database import StoreError as StoreError
    from ctxviz.store.discovery import discover as discover
    from ctxviz.store.edits import EditedCopy as EditedCopy
    from ctxviz.store.glance import ImportReport as ImportReport
    from ctxviz.store.searching import SORTS as SORTS
    from ctxviz.store.searching import Choices as Choices
    from ctxviz.store.searching import Filter as Filter
    from ctxviz.store.searching import Page as Page
    from ctxviz.store.searching import SessionRow as SessionRow
    from ctxviz.store.store import Store as Store
    from ctxviz.store.writing import Added as Added
else:
    _HOMES = {
        "database": ("NoSuchSession", "StoreError"),
        "discovery": ("discover",),
        "edits": ("EditedCopy",),
        "glance": ("ImportReport",),
        "searching": ("SORTS", "Choices", "Filter", "Page", "SessionRow"),
        "store": ("Store",),
        "writing": ("Added",),
    }
    __all__ = [name for names in _HOMES.values() for name in names]

    def __getattr__(name: str) -> object:
        """A name is imported on first use, so that a quick command loads no reader."""
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"ctxviz.store.{home}"), name)
        raise AttributeError(f"module 'ctxviz.store' has no attribute {name!r}")
