"""Where the store is, its connections and transactions, its upgrade, and its failures in plain words."""

import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    NullPool,
    Row,
    Select,
    Table,
    create_engine,
    event,
    func,
    insert,
    inspect,
    make_url,
    select,
    text,
    update,
)
from sqlalchemy.exc import ArgumentError, OperationalError, SQLAlchemyError

from ctxviz.errors import CtxvizError
from ctxviz.store.schema import FORMAT_VERSIONS, VERSION_TABLE, metadata, state

_DRIVERS = {"sqlite": "sqlite", "postgresql": "postgresql+psycopg", "postgres": "postgresql+psycopg"}
_EXAMPLES = "such as sqlite:////path/to/store.db or postgresql://user:password@host/database"
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
WAIT_SECONDS = 600
"""How long to wait for another process's write, which may be of a log of gigabytes."""
CONNECT_SECONDS = 10
_VALUES_PER_STATEMENT = 10_000
_JOURNAL_BYTES = 64 << 20
_UPGRADE_LOCK = int.from_bytes(b"ctxviz")
_CREATING = threading.Lock()
"""Alembic keeps the running migration in globals."""


class StoreError(CtxvizError):
    """A store that cannot be opened, read or written."""


class NoSuchSession(StoreError):
    """An id that the store does not have, perhaps because the session was deleted."""


class Database:
    def __init__(self, url: str | None) -> None:
        self._url = find_url(url)
        self.location = describe(self._url)
        self.is_sqlite = self._url.get_backend_name() == "sqlite"
        self._turn = threading.Lock()
        with self._explained():
            self.engine = self._sqlite_engine() if self.is_sqlite else self._server_engine()
        self.close = weakref.finalize(self, self.engine.dispose)
        self.upgrade_failure: StoreError | None = None
        """Why the store still has an earlier format, such as being read-only. It can be read all the same."""
        try:
            self._make_current()
        except StoreError:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Every query sees the store as it was at one moment."""
        with self._explained(), self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[tuple[Connection, int]]:
        """All or nothing, and one writer at a time. Gives the store's new revision too."""
        if self.upgrade_failure:
            raise StoreError(str(self.upgrade_failure))
        with self._turn, self._explained(), self._locking() as connection:
            connection.execute(update(state).values(revision=state.c.revision + 1))
            # A newer release may have upgraded the store since it was opened.
            self._known_version(connection)
            yield connection, revision_of(connection)

    def empty_journal(self) -> None:
        """SQLite's write-ahead log keeps earlier copies of pages until it is emptied."""
        if not self.is_sqlite:
            return
        with self._explained(), self.engine.connect() as connection:
            # Closed after use, since it waits less than the pool's connections.
            connection.exec_driver_sql("PRAGMA busy_timeout = 250")
            connection.detach()
            for _ in _attempts():
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
                if not is_busy:
                    return
        raise StoreError(f"deleted, but traces stay in {self.location} until other programs close it")

    def rewrite_on_server(self, *tables: Table) -> None:
        """PostgreSQL keeps deleted rows in a table's files, and samples of them in its statistics."""
        if self.is_sqlite:
            return
        with self._explained(), self.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            # Everyone else queues behind this lock, so it must not wait for a backup to end.
            connection.exec_driver_sql(f"SET lock_timeout = '{CONNECT_SECONDS}s'")
            connection.detach()
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(t.name for t in tables)}")

    @contextmanager
    def _locking(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _sqlite_engine(self) -> Engine:
        file = Path(self._url.database or "").resolve()
        with _CREATING:
            _create_privately(Path(self._url.database or ""))
        if not (os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)):
            return create_engine(self._url, creator=lambda: _connect_read_only(file), poolclass=NullPool)
        arguments = {"timeout": WAIT_SECONDS, "isolation_level": None}
        engine = create_engine(self._url, connect_args=arguments, max_overflow=-1)
        event.listen(engine, "connect", _configure_sqlite)
        return engine

    def _server_engine(self) -> Engine:
        url = self._url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS), **self._url.query})
        try:
            return create_engine(url, pool_pre_ping=True, pool_timeout=WAIT_SECONDS, client_encoding="utf8")
        except ImportError:
            raise StoreError("PostgreSQL needs its driver: pip install '.[postgres]'") from None

    def _make_current(self) -> None:
        """Nothing is written before the version is known."""
        with self.reading() as connection:
            version = self._found_version(connection)
        if version == FORMAT_VERSIONS[-1]:
            return
        try:
            with self._explained():
                self._migrate()
        except StoreError as error:
            if version is None:
                raise
            self.upgrade_failure = error

    def _migrate(self) -> None:
        if self.is_sqlite:
            self._set_file_modes()
        with _CREATING, self._locking() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_UPGRADE_LOCK)))
            if (version := self._found_version(connection)) is None:
                _create(connection)
            elif version != FORMAT_VERSIONS[-1]:
                _upgrade(connection)

    def _set_file_modes(self) -> None:
        """The file shrinks on a delete, and readers do not wait for writers."""
        for is_last in _attempts():
            try:
                with self.engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                return
            except OperationalError as error:
                # SQLite does not wait for its lock when it changes journals.
                if is_last or "locked" not in str(error.orig):
                    raise

    def _found_version(self, connection: Connection) -> str | None:
        # Asked of the catalogue each time, since another process may be creating the store.
        exists = VERSION_TABLE in inspect(connection).get_table_names()
        return self._known_version(connection) if exists else None

    def _known_version(self, connection: Connection) -> str | None:
        version: str | None = connection.scalar(text(f"SELECT max(version_num) FROM {VERSION_TABLE}"))
        if version is not None and version not in FORMAT_VERSIONS:
            raise StoreError(
                f"the store in {self.location} is from a newer release of ctxviz (format {version}; this "
                f"release reads up to {FORMAT_VERSIONS[-1]}). It was left untouched; upgrade ctxviz to use it"
            )
        return version

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Raises StoreError with the driver's first line only, since the rest may quote a log's text."""
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            found = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            cause = str(found).strip().partition("\n")[0]
            if cause == "disk I/O error":
                cause += "; the disk may be full"
            raise StoreError(f"cannot use the store in {self.location}: {cause}") from None


def find_url(given: str | None) -> URL:
    """A URL that is refused is not repeated, since it may hold a password."""
    text = (given or os.environ.get("CTXVIZ_DB", "")).strip()
    if not text:
        return URL.create("sqlite", database=str(user_data_path("ctxviz", appauthor=False) / "store.db"))
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise CtxvizError(f"CTXVIZ_DB must be a database URL, {_EXAMPLES}") from None
    if url.get_backend_name() not in _DRIVERS:
        raise CtxvizError(f"CTXVIZ_DB must name SQLite or PostgreSQL, {_EXAMPLES}")
    url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
    if "@" in f"{url.host}{url.database}" and url.password:
        raise CtxvizError("in CTXVIZ_DB, write each @ of the password as %40")
    if url.get_backend_name() != "sqlite":
        return url
    if url.host or url.username or url.query or url.database in (None, "", ":memory:"):
        raise CtxvizError(f"CTXVIZ_DB must name a file and nothing else for SQLite, {_EXAMPLES}")
    return url.set(database=str(Path(url.database or "").expanduser().absolute()))


def describe(url: URL) -> str:
    if url.get_backend_name() == "sqlite":
        return f"the file {url.database}"
    host = url.host or url.query.get("host") or "this machine"
    name = f" {url.database}" if url.database else ""
    return f"the PostgreSQL database{name} on {host}" + (f":{url.port}" if url.port else "")


def storable(text: str, limit: int = 500) -> str:
    """PostgreSQL refuses NUL and long index entries, and no driver can encode a lone surrogate."""
    return _UNSTORABLE.sub("\ufffd", text[:limit])


def rows_among(
    connection: Connection, query: Select[*tuple[Any, ...]], column: ColumnElement[Any], values: Sequence[Any]
) -> Iterator[Row[*tuple[Any, ...]]]:
    """The query's rows whose column has one of the values, however many those are."""
    for start in range(0, len(values), _VALUES_PER_STATEMENT):
        yield from connection.execute(query.where(column.in_(values[start : start + _VALUES_PER_STATEMENT])))


def revision_of(connection: Connection) -> int:
    return int(connection.execute(select(state.c.revision)).scalar_one())


def _create_privately(file: Path) -> None:
    """SQLite gives its journal files the mode of the database file."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing a file that exists would drop the locks that this process holds on it.
    with suppress(FileExistsError):
        os.close(os.open(file.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _attempts() -> Iterator[bool]:
    """Paces retries over ten seconds. Yields whether this is the last one."""
    for left in reversed(range(200)):
        yield not left
        time.sleep(0.05)


def _connect_read_only(file: Path) -> sqlite3.Connection:
    """Even a reader makes a write-ahead log if there is none, unless it takes the file for unchanging.

    That holds only while no writer has the store open, so each use connects anew.
    """
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{file.as_uri()}?{mode}", WAIT_SECONDS, isolation_level=None, uri=True)


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
    # Each imported session touches pages all over the indexes of calls, which need not be written each time.
    connection.execute("PRAGMA wal_autocheckpoint = 10000")
    connection.execute("PRAGMA cache_size = -16000")
    # Erasing a session without a trace relies on all three.
    for setting in ("secure_delete = ON", "foreign_keys = OFF", "temp_store = MEMORY"):
        connection.execute(f"PRAGMA {setting}")


def _create(connection: Connection) -> None:
    """As the migrations would, without the third of a second that Alembic takes to load."""
    metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(state), {"revision": 0})
    connection.execute(text(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
    connection.execute(text(f"INSERT INTO {VERSION_TABLE} VALUES ('{FORMAT_VERSIONS[-1]}')"))


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "ctxviz.store:migrations")
    command.upgrade(config, "head")
