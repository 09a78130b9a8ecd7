import socket
import stat
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, make_url

from ctxviz import Policy
from ctxviz.analysis.overview import GROUPINGS
from ctxviz.model import CtxvizError
from ctxviz.store import Store
from ctxviz.store.schema import FORMAT_VERSIONS, VERSION_TABLE, metadata
from tests.store.logs import add, chat, everything_in, read, read_only, sql, transcript, write_released_store

SMART = Policy.preset("smart")


def differences_from_the_schema(url):
    with create_engine(url, poolclass=NullPool).connect() as connection:
        return compare_metadata(
            MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}), metadata
        )


def test_a_new_store_has_the_schema(store, url):
    assert differences_from_the_schema(url) == []
    assert sql(url, "SELECT * FROM ctxviz_format") == [(FORMAT_VERSIONS[-1],)]


def test_a_store_of_format_1_opens_whole(url):
    """The script is frozen. If this fails, the fix belongs in a migration."""
    script = Path(__file__).with_name("format_1.sql").read_text()
    if url.startswith("sqlite"):
        Path(make_url(url).database).parent.mkdir()
    else:
        script = script.replace("BLOB", "BYTEA").replace("X'", "'\\x").replace(" WITHOUT ROWID", "")
        script = script.replace("DOUBLE", "DOUBLE PRECISION")
    sql(url, *script.split(";\n")[:-1])
    with Store(url) as store:
        assert store.rebuild() == []
        [row] = store.search().rows
        assert (row.title, row.calls, row.peak, row.project) == ("Fix the parser", 2, 4000, "/app")
        assert [call.usage.prompt for call in store.load(row.id).threads[0].calls] == [2000, 4000]
        assert store.overview().cost_usd == pytest.approx(0.0126)
        assert store.policies()["mine"].window == 50_000
        assert add(store, transcript(3)) == (row.id, "updated")
    assert differences_from_the_schema(url) == []


def assert_whole(store):
    rows = store.search(sort="calls").rows
    assert [(row.name, row.calls) for row in rows] == [
        ("fork.jsonl", 5),
        ("parent.jsonl", 3),
        ("chat.json", 1),
    ]
    assert everything_in(store.load(rows[1].id)) == everything_in(read(transcript(3, "parent"))[0])
    assert store.load(rows[2].id).threads[0].calls[0].model == "gpt-4o"
    assert (store.overview().calls, store.overview().shared_calls) == (6, 3)
    assert store.overview().billed_usd == pytest.approx(0.036)
    for by in GROUPINGS:
        assert sum(row.cost_usd or 0 for row in store.summary(by).rows) == pytest.approx(
            store.summary().cost_usd
        )
    assert (store.policies()["mine"].window, store.policies()["mine"].stages) == (50_000, SMART.stages)


@pytest.mark.parametrize("format", "123")
def test_a_released_store_is_upgraded_and_opens_whole(url, tmp_path, format):
    write_released_store(url, tmp_path, f"format_{format}.db.gz")
    with Store(url) as store:
        assert_whole(store)
        assert store.outdated() == 3
        assert store.rebuild() == [] and store.outdated() == 0
        assert_whole(store)
        assert store.overview().input_tokens == 10_000 and "other" not in store.overview().parts
        assert add(store, transcript(4, "parent"), "parent.jsonl").status == "updated"
    assert differences_from_the_schema(url) == []


def test_a_rewritten_log_continues_its_copy_in_a_store_that_was_not_rebuilt(url, tmp_path):
    write_released_store(url, tmp_path)
    with Store(url) as store:
        assert add(store, chat("hi", "hello", "more?", "yes"), "chat.json").status == "updated"


@pytest.mark.parametrize("format", "123")
def test_a_released_store_that_is_read_only_opens_whole(url, tmp_path, monkeypatch, format):
    write_released_store(url, tmp_path, f"format_{format}.db.gz")
    with Store(read_only(url, monkeypatch)) as store:
        assert_whole(store)
        with pytest.raises(CtxvizError, match=r"read-?only"):
            store.rebuild()
    assert sql(url, "SELECT * FROM ctxviz_format") == [(format,)]


def test_a_newer_store_is_refused_and_untouched(url, tmp_path):
    def snapshot():
        files = {file.name: file.read_bytes() for file in tmp_path.glob("kept/*")}
        return files, [sql(url, f"SELECT * FROM {table}") for table in (*metadata.tables, VERSION_TABLE)]

    with Store(url) as store:
        add(store, transcript())
    sql(url, "UPDATE ctxviz_format SET version_num = '999'")
    before = snapshot()
    with pytest.raises(CtxvizError, match=r"newer release of ctxviz \(format 999"):
        Store(url)
    assert snapshot() == before


def test_a_store_that_is_upgraded_while_open_is_not_written(store, url):
    sql(url, "UPDATE ctxviz_format SET version_num = '999'")
    with pytest.raises(CtxvizError, match="newer release"):
        add(store, transcript())
    assert sql(url, "SELECT revision FROM ctxviz_state") == [(0,)]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_DATA_HOME moves the data folder only on Linux")
def test_the_default_store_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("CTXVIZ_DB")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with Store() as store:
        add(store, transcript())
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert store.location == f"the file {tmp_path}/ctxviz/store.db"
    assert modes == {"ctxviz": 0o700, "store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}


def test_the_location_shows_no_password(store, url):
    assert (make_url(url).password or "://") not in store.location


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("store.db", "must be a database URL"),
        ("postgresql://me:hunter2@127.0.0.1:port/db", "must be a database URL"),
        ("postgresql://me:p@hunter2@127.0.0.1/db", "%40"),
        ("mysql://me:hunter2@127.0.0.1/db", "SQLite or PostgreSQL"),
        ("postgresql+nodriver://me:hunter2@127.0.0.1/db", "cannot use the store"),
        ("sqlite://", "must name a file"),
        ("sqlite://store.db", "must name a file"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(bad, message):
    with pytest.raises(CtxvizError, match=message) as raised:
        Store(bad)
    assert "hunter2" not in str(raised.value)


def test_a_server_that_does_not_answer_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(CtxvizError, match=r"database db on 127\.0\.0\.1.*refused") as raised:
            Store(f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/db")
    assert "hunter2" not in str(raised.value)


def test_what_is_no_database_is_named_and_untouched(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 200)
    for path in ("notes", "notes/store.db", ""):
        with pytest.raises(CtxvizError, match=f"cannot use the store in the file {tmp_path}"):
            Store(f"sqlite:///{tmp_path / path}")
    assert (tmp_path / "notes").read_text() == "my notes " * 200


def test_a_damaged_file_is_named(tmp_path):
    file = tmp_path / "store.db"
    with Store(f"sqlite:///{file}") as store:
        add(store, transcript())
    file.write_bytes(file.read_bytes()[:20_000])
    with pytest.raises(CtxvizError, match="malformed"):
        Store(f"sqlite:///{file}").search()
