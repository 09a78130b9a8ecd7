"""What a command's PATH stands for: a file or folder if there is one, or else a stored session."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctxviz.model import CtxvizError, LogError, Session

if TYPE_CHECKING:
    from ctxviz.store import Store

_ID_OR_ITS_START = re.compile("[0-9a-f]{4,12}")
_IDS_SHOWN = 5


def sessions_or_paths(given: Sequence[str], model: str | None) -> list[Session | Path]:
    """Each once. The store is opened only if something looks like an id, and is never created."""
    ids = stored_ids(given)
    sources: list[Session | Path] = [Path(text) for text in given if text not in ids]
    if ids:
        from ctxviz.store import Store

        with Store() as store:
            sources += [_load(store, id, model) for id in dict.fromkeys(ids.values())]
    return sources


def stored_ids(given: Sequence[str]) -> dict[str, str]:
    """The whole id for each that is no path, but an id or the start of one."""
    # An unset variable in a script must not come to mean the current folder.
    if "" in given:
        raise LogError("a PATH is empty")
    starts = [text for text in given if _ID_OR_ITS_START.fullmatch(text) and not os.path.lexists(text)]
    if not starts:
        return {}
    from ctxviz.store import Store
    from ctxviz.store.database import find_url

    try:
        url = find_url(None)
        if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
            raise CtxvizError("no session is stored yet")
        store = Store()
    except CtxvizError as error:
        raise LogError(f"{starts[0]}: no such file or folder, and {error}") from None
    with store:
        return {start: _only(start, store.ids_starting(start, _IDS_SHOWN)) for start in starts}


def _only(start: str, ids: list[str]) -> str:
    if not ids:
        raise LogError(
            f"{start}: no such file or folder, and no stored session has that id; see `ctxviz list`"
        )
    if len(ids) > 1:
        raise LogError(f"{start}: the ids of several stored sessions start so, such as {', '.join(ids)}")
    return ids[0]


def _load(store: "Store", id: str, model: str | None) -> Session:
    session = store.load(id)
    lacks_models = session.assumed_model or not all(c.model for t in session.threads for c in t.calls)
    if model and lacks_models and model != session.assumed_model:
        raise CtxvizError(f"{id}: a stored session's model is set on import; import its log with --model")
    return session
