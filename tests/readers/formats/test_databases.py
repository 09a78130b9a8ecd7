import json
import sqlite3
from contextlib import closing

import pytest

import ctxviz
from ctxviz.readers import find_logs, read_paths, read_uploads
from ctxviz.readers.following import Follower
from tests.readers.agent_logs import prompt, sizes

OPENCODE = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE credential (value);
    CREATE TABLE session (id, parent_id, directory, share_url);
    CREATE TABLE message (id, session_id, time_created, data);
    CREATE TABLE part (id, message_id, session_id, data);
    CREATE TABLE session_v2 (id, parent_id, directory, share_url);
    CREATE TABLE session_message (id, session_id, type, seq, data);
    CREATE TABLE session_part (message_id, session_id, ordinal, data);
    INSERT INTO credential VALUES ('SECRET');
"""


def insert(database, table, *values):
    values = [json.dumps(value) if isinstance(value, dict) else value for value in values]
    database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)


def reply(database, session, number, size):
    data = {"time": {"created": 1e12 + number}, "model": {"id": "gpt-5"}, "tokens": {"input": size}}
    insert(database, "session_message", f"msg_{session}{number}", session, "assistant", number, data)


def opencode_database(path):
    """An open one, with a session of version 1, and one that moved to version 2 and has a sub-agent."""
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript(OPENCODE)
    for session in ("old", "moved"):
        insert(database, "session", session, None, "/shop", "SECRET")
        insert(database, "message", f"{session}2", session, 2, {"role": "assistant", "tokens": {"input": 70}})
        insert(database, "message", f"{session}1", session, 1, {"role": "user"})
        insert(database, "part", "p", f"{session}1", session, {"type": "text", "text": "Hello"})
    for session, parent in [("moved", None), ("kid", "moved"), ("empty", None)]:
        insert(database, "session_v2", session, parent, "/shop", "SECRET")
    for number, (session, size) in enumerate([("moved", 90), ("moved", 70), ("kid", 50)]):
        reply(database, session, 2 - number, size)
    state = {"status": "completed", "content": [{"type": "text", "text": "Found"}], "input": {}}
    spawn = {
        "type": "tool",
        "id": "t",
        "name": "subagent",
        "state": state | {"metadata": {"sessionID": "kid"}},
    }
    insert(database, "session_part", "msg_moved1", "moved", 0, spawn)
    return database


def assert_holds_both_sessions(loaded):
    moved, old = loaded.sessions
    assert (loaded.refused, old.warnings, moved.warnings) == ([], [], [])
    assert (old.format, old.id, old.project, prompt(old.threads[0])) == (
        "opencode",
        "old",
        "/shop",
        ["user: Hello"],
    )
    assert [(t.role, t.spawned_by, sizes(t)) for t in moved.threads] == [
        ("main", "", [70, 90]),
        ("subagent", "t", [50]),
    ]
    assert prompt(moved.threads[0]) == ["tool_call: {}", "tool_result: Found"]


def test_a_database_is_read_open_closed_or_uploaded_and_stays_as_it_is(tmp_path):
    path = tmp_path / "a #1?.db"
    with closing(opencode_database(path)):
        assert_holds_both_sessions(read_paths([path]))
        assert_holds_both_sessions(read_paths([tmp_path]))
        assert find_logs(tmp_path) == [path]
    data = path.read_bytes()
    assert_holds_both_sessions(read_paths([path]))
    assert_holds_both_sessions(read_uploads([("opencode.db", data), ("opencode.db-wal", b"")]))
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], data)


def test_an_upload_takes_the_rows_of_its_write_ahead_log_or_says_that_it_lacks_them(tmp_path):
    with closing(opencode_database(tmp_path / "a.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        reply(database, "moved", 3, 120)
        files = [(name, (tmp_path / name).read_bytes()) for name in ("a.db-wal", "a.db")]
    both, alone = read_uploads(files), read_uploads(files[1:])
    assert (sizes(both.sessions[0].threads[0]), both.refused) == ([70, 90, 120], [])
    assert sizes(alone.sessions[0].threads[0]) == [70, 90]
    [error] = alone.refused
    assert str(error).startswith("a.db-wal: not uploaded")


def test_new_rows_are_followed(tmp_path):
    with closing(opencode_database(tmp_path / "opencode.db")) as database:
        follower = Follower(tmp_path / "opencode.db")
        assert not follower.poll()
        reply(database, "moved", 3, 120)
        assert follower.poll()
    assert [70, 90, 120] in map(sizes, follower.session.threads)


def test_a_damaged_row_or_a_parent_cycle_loses_nothing_else(tmp_path):
    with closing(opencode_database(tmp_path / "opencode.db")) as database:
        insert(database, "session_message", "msg_x", "moved", "user", 9, '{"text": "cut')
        database.execute("UPDATE session_v2 SET parent_id = 'kid' WHERE id = 'moved'")
    _, moved = ctxviz.load_all(tmp_path / "opencode.db")
    assert list(map(sizes, moved.threads)) == [[70, 90], [50]]
    assert moved.warnings == ["skipped 1 record(s) of unknown type: 'damaged row' (1), from line 4"]


def test_a_cut_off_or_unknown_database_is_refused(tmp_path):
    opencode_database(tmp_path / "cut.db").close()
    (tmp_path / "cut.db").write_bytes((tmp_path / "cut.db").read_bytes()[:5000])
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE VIEW agent_messages AS SELECT 1 AS session_id, 2 AS message_data")
    for name, cause in [("cut.db", "cannot be read"), ("other.db", "unknown agent")]:
        with pytest.raises(ctxviz.LogError, match=f"{name}: an SQLite database.*{cause}"):
            ctxviz.load(tmp_path / name)
