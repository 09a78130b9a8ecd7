"""Files that are as they were are not read, and no change is missed."""

import gzip
import os
import time
from contextlib import closing

import pytest

from ctxviz.model import CtxvizError
from ctxviz.store import fingerprints, preparing, schema, watching
from tests.readers.formats.test_databases import opencode_database, reply
from tests.store.logs import chat, sql, transcript
from tests.store.test_importing import AGENT, counts


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "logs"
    (folder / "app").mkdir(parents=True)
    for name in ("s1", "s2"):
        (folder / f"app/{name}.jsonl").write_bytes(transcript(session=name))
    (folder / "app/empty.jsonl").write_bytes(transcript(0, "empty"))
    return folder


@pytest.fixture
def imported(store, monkeypatch):
    """Imports once the files have settled. Gives the counts, and the names of what was read."""
    read, prepare_paths = [], preparing.prepare_paths

    def noting(paths, *others):
        read.extend(path.name for path in paths)
        return prepare_paths(paths, *others)

    def run(*paths, **options):
        read.clear()
        time.sleep(watching._FINE_TICK / 1e9)
        return counts(store.import_paths(paths, **options)), sorted(read)

    monkeypatch.setattr(preparing, "prepare_paths", noting)
    return run


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def rewrite_with_the_same_size_and_time(app):
    path = app / "s1.jsonl"
    status = path.stat()
    path.write_bytes(transcript(prompt="Fix the linter"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "grown": lambda app: write(app / "s1.jsonl", transcript(5)),
    "rewritten": rewrite_with_the_same_size_and_time,
    "sub-agent": lambda app: write(app / "s1/subagents/agent-a1.jsonl", AGENT),
    "deep sub-agent": lambda app: write(app / "s1/subagents/workflows/w/agent-a1.jsonl", AGENT),
    "packed sub-agent": lambda app: write(app / "s1/subagents/agent-a1.jsonl.gz", gzip.compress(AGENT)),
    "flat sub-agent": lambda app: write(app / "agent-a1.jsonl", AGENT),
}


def test_only_what_is_new_is_read(imported, folder):
    assert imported(folder) == ([2, 0, 0, 1], ["empty.jsonl", "s1.jsonl", "s2.jsonl"])
    assert imported(folder) == ([0, 0, 2, 1], [])
    write(folder / "app/s3.jsonl", transcript(session="s3"))
    write(folder / "new/s4.jsonl", transcript(session="s4"))
    assert imported(folder) == ([2, 0, 2, 1], ["s3.jsonl", "s4.jsonl"])
    write(folder / "app/empty.jsonl", transcript(1, "empty"))
    assert imported(folder) == ([1, 0, 4, 0], ["empty.jsonl"])


@pytest.mark.parametrize("named", ["", "app/s1.jsonl"], ids=["folder", "file"])
@pytest.mark.parametrize("change", CHANGES)
def test_no_change_is_missed(imported, folder, change, named):
    (folder / "app/s1/subagents").mkdir(parents=True) if "deep" in change else None
    imported(folder / named)
    assert imported(folder / named)[1] == []
    CHANGES[change](folder / "app")
    (added, updated, *_), read = imported(folder / named)
    assert added + updated == 1 and "s1.jsonl" in read


def test_a_sub_agent_that_grows_and_a_link_that_moves_are_seen(imported, folder, tmp_path):
    link, agent = tmp_path / "link", folder / "app/s1/subagents/agent-a1.jsonl"
    write(agent, b"".join(AGENT.splitlines(True)[:2]))
    link.symlink_to(folder)
    imported(link)
    write(agent, AGENT)
    assert imported(link) == ([0, 1, 1, 1], ["s1.jsonl"])
    write(tmp_path / "other/app/s1.jsonl", transcript(session="other"))
    link.unlink()
    link.symlink_to(tmp_path / "other")
    assert imported(link) == ([1, 0, 0, 0], ["s1.jsonl"])


def test_rows_in_a_databases_write_ahead_log_are_seen(imported, tmp_path):
    path = tmp_path / "opencode.db"
    with closing(opencode_database(path)) as database:
        imported(path)
        reply(database, "moved", 3, 120)
        assert imported(path)[0] == [0, 1, 1, 0]


def test_a_file_that_was_written_within_a_tick_is_read_again(store, imported, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(watching, "_FINE_TICK", 60 * 10**9)
        store.import_paths([folder])
    assert len(imported(folder)[1]) == 3


def test_what_the_store_has_lost_is_read_again(store, url, imported, folder):
    imported(folder)
    store.delete(store.ids()[0])
    assert sql(url, "SELECT count(*) FROM ctxviz_notes") == [(0,)]
    assert imported(folder)[0] == [0, 0, 1, 1]
    assert imported(folder) == ([0, 0, 1, 1], [])
    assert len(store.import_paths([folder], restore=[folder]).added) == 1
    sql(url, "UPDATE ctxviz_chunks SET data = substr(data, 9)")
    assert imported(folder)[0] == [0, 2, 0, 1]


def test_damage_that_an_opening_finds_is_mended_by_the_next_import(store, url, imported, folder):
    imported(folder)
    with store._database.writing() as (connection, _):
        for number, data in connection.execute(
            schema.chunks.select().with_only_columns(*schema.chunks.c["session", "data"])
        ).all():
            connection.execute(
                schema.chunks.update().where(schema.chunks.c.session == number), {"data": data[::-1]}
            )
    sql(url, "DELETE FROM ctxviz_records")
    with pytest.raises(CtxvizError):
        store.load(store.ids()[0])
    assert imported(folder)[0] == [0, 2, 0, 1]


def test_another_model_or_release_reads_again(imported, tmp_path, monkeypatch):
    write(path := tmp_path / "logs/chat.json", chat("hi", "hello"))
    imported(path)
    for model in ("gpt-4o", "claude-sonnet-4-5", "gpt-4o"):
        assert imported(path, model=model)[0] == [0, 1, 0, 0]
    monkeypatch.setattr(fingerprints, "_CODE_HASH", "newer")
    assert imported(path, model="gpt-4o") == ([0, 0, 1, 0], ["chat.json"])
