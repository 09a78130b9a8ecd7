"""The sign-ins that have ended, which every process of a team's server must refuse, also after a restart."""

import logging
import time
from contextlib import suppress
from functools import cached_property

from sqlalchemy import delete, insert, select

from ctxviz.model import CtxvizError
from ctxviz.store.database import Database
from ctxviz.store.schema import sign_outs


class SignOuts:
    """A sign-in is known by a hash. This process keeps its own too, so a read-only store still ends them."""

    def __init__(self, url: str | None = None) -> None:
        self._url = url
        self._ended: set[int] = set()

    @cached_property
    def _database(self) -> Database:
        return Database(self._url)

    def add(self, key: int, seconds: float) -> None:
        """`seconds` is how long its cookie could still be valid."""
        self._ended.add(key)
        try:
            with self._database.writing() as (connection, _):
                is_over = (sign_outs.c.until < time.time()) | (sign_outs.c.key == key)
                connection.execute(delete(sign_outs).where(is_over))
                connection.execute(insert(sign_outs), {"key": key, "until": time.time() + seconds})
        except CtxvizError as error:
            logging.getLogger("ctxviz").error("A sign-out holds only until the server stops: %s", error)

    def __contains__(self, key: int) -> bool:
        # A store that cannot be read shows no session either, and the page says why.
        with suppress(CtxvizError), self._database.reading() as connection:
            if connection.execute(select(sign_outs).where(sign_outs.c.key == key)).first():
                self._ended.add(key)
        return key in self._ended
