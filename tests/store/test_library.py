import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxviz import Policy
from ctxviz.model import CtxvizError
from ctxviz.readers import read_paths, read_uploads
from ctxviz.store import Filter, Store, writing
from tests.store.logs import add, chat, everything_in, read, sql, stored_text, transcript


def test_a_session_survives_a_restart(url):
    with Store(url) as store:
        added = add(store, transcript())
    assert added.status == "added" and added.id.isalnum() and len(added.id) == 12
    with Store(url) as store:
        assert everything_in(store.load(added.id)) == everything_in(read(transcript())[0])
        assert store.load(added.id).name == "log.jsonl"


def test_the_log_is_compressed(store, url):
    add(store, transcript(20))
    [(size,)] = sql(url, "SELECT sum(length(data)) FROM ctxviz_chunks")
    assert size < len(transcript(20)) / 10 and stored_text(url) == transcript(20)


def test_a_large_log_is_kept_in_chunks(store, url, monkeypatch):
    monkeypatch.setattr(writing, "CHUNK_BYTES", 100)
    added = add(store, transcript(20))
    [(count, largest)] = sql(url, "SELECT count(*), max(length(data)) FROM ctxviz_chunks")
    assert count > 5 and largest == 100
    assert len(store.load(added.id).threads[0].calls) == 20


@pytest.mark.parametrize(
    "copy", [transcript(), b"\xef\xbb\xbf" + transcript(), transcript().replace(b"\n", b"\r\n")]
)
def test_a_second_copy_adds_nothing(store, copy):
    first = add(store, transcript())
    assert add(store, copy, "renamed.jsonl") == (first.id, "unchanged")
    assert store.search().total == 1


@pytest.mark.parametrize(
    ("short", "long"),
    [
        (transcript(2), transcript(4)),
        (transcript(3)[:-2000], transcript(3)),
        (chat("hi", "hello"), chat("hi", "hello", "more?", "yes")),
    ],
    ids=["lines", "cut-off line", "document"],
)
def test_a_grown_log_replaces_its_copy_and_a_shorter_one_does_not(store, url, short, long):
    first = add(store, short)
    version = store.version(first.id)
    assert add(store, long) == (first.id, "updated")
    assert add(store, short) == (first.id, "unchanged")
    assert store.version(first.id) != version and stored_text(url) == long
    assert store.overview().calls == len(read(long)[0].threads[0].calls)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (transcript(2), transcript(4, prompt="Another task")),
        (transcript(2), transcript(4, session="fork", ids="s1")),
        (transcript(3), transcript(4).replace(b"f2.py", b"other.py")),
        (chat("hi", "hello", "a?", "a"), chat("hi", "hello", "b?", "b", "c?", "c")),
    ],
    ids=["same id", "fork", "same start", "document"],
)
def test_a_different_log_of_the_same_name_overwrites_nothing(store, first, second):
    kept = add(store, first)
    assert add(store, second).status == "added"
    assert everything_in(store.load(kept.id)) == everything_in(read(first)[0])


def test_logs_with_no_id_are_kept_apart_by_name(store):
    add(store, chat("hi", "hello"), "before.json")
    assert add(store, chat("hi", "hello", "more?", "yes"), "after.json").status == "added"


def test_a_new_sub_agent_is_growth(store):
    agent = transcript(2, ids="agent").replace(b'"cwd"', b'"isSidechain": true, "agentId": "a1", "cwd"')
    first = add(store, transcript(), "s1.jsonl")
    loaded = read_uploads([("s1.jsonl", transcript()), ("s1/subagents/agent-a1.jsonl", agent)])
    assert store.add(loaded.sessions[0], loaded.sources[loaded.sessions[0]]) == (first.id, "updated")
    assert add(store, transcript(), "s1.jsonl").status == "unchanged"
    assert [len(thread.calls) for thread in store.load(first.id).threads] == [3, 2]


def test_figures_follow_the_stored_bytes_when_the_file_grows_meanwhile(store, tmp_path):
    (tmp_path / "log.jsonl").write_bytes(transcript(2))
    loaded = read_paths([tmp_path / "log.jsonl"])
    (tmp_path / "log.jsonl").write_bytes(transcript(5))
    store.add(loaded.sessions[0], loaded.sources[loaded.sessions[0]])
    assert store.search().rows[0].calls == 5


def test_text_that_databases_refuse_is_replaced(store):
    added = add(
        store, transcript(prompt="nul \0 half \ud83d end", project="/a\0" + "long" * 5000), "a\0.jsonl"
    )
    [row] = store.search(Filter(text="\0 \ud83d")).rows
    assert row.title.split() == ["nul", "half", "\ufffd", "end"]
    assert store.load(added.id).threads[0].spans[0].block.text.startswith("nul \0")
    assert store.search(Filter(projects=store.choices().projects)).total == 1


def test_deleting_leaves_no_row_and_spares_the_others(store, url):
    kept, gone = add(store, transcript(session="a")), add(store, transcript(session="b"))
    store.delete(gone.id)
    assert [row.id for row in store.search().rows] == [kept.id] and store.load(kept.id).id == "a"
    store.delete(kept.id)
    for table in ("sessions", "details", "ledgers", "calls", "chunks", "records"):
        assert sql(url, f"SELECT count(*) FROM ctxviz_{table}") == [(0,)]


@pytest.mark.parametrize("action", ["load", "delete", "version"])
def test_an_unknown_id_is_named(store, action):
    with pytest.raises(CtxvizError, match="no stored session has the id"):
        getattr(store, action)("' OR 1=1 --\0")


def test_deleting_removes_the_content_from_sqlites_files(tmp_path):
    url, chance = f"sqlite:///{tmp_path}/store.db", random.Random(1)
    words = [f"secret{chance.getrandbits(64):x}" for _ in range(60)]
    with Store(url) as store, Store(url) as other:
        ids = {
            w: add(store, chat(f"{w} " * chance.randint(1, 9), "ok"), f"{chance.random()}{w}").id
            for w in words
        }
        assert other.search().total == 60
        for word in chance.sample(words, 45):
            [(packed,)] = sql(url, f"SELECT data FROM ctxviz_chunks WHERE name LIKE '%{word}'")
            store.delete(ids[word])
            on_disk = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
            assert word.encode() not in on_disk and packed[-30:] not in on_disk
    assert sql(url, "PRAGMA integrity_check") == [("ok",)]


def test_outdated_figures_are_rebuilt(store, url):
    add(store, transcript())
    before = store.search().rows, store.overview()
    sql(url, "UPDATE ctxviz_sessions SET fingerprint = '', calls = 99", "DELETE FROM ctxviz_calls")
    assert store.outdated() == 1
    assert store.rebuild() == [] and store.outdated() == 0
    assert (store.search().rows, store.overview()) == before


def test_a_log_that_no_longer_reads_keeps_its_figures(store, url):
    added = add(store, transcript())
    sql(
        url,
        "UPDATE ctxviz_sessions SET fingerprint = ''",
        "UPDATE ctxviz_chunks SET data = substr(data, 9)",
    )
    assert ["stored copy cannot be read" in str(error) for error in store.rebuild()] == [True]
    assert [(row.id, row.calls) for row in store.search().rows] == [(added.id, 3)]


def test_an_assumed_model_is_kept(store):
    added = store.add(*read(chat("hi", "hello")), model="gpt-4o")
    assert store.load(added.id).threads[0].calls[0].model == "gpt-4o"
    assert store.search().rows[0].cost_basis == "modelled"


def test_a_later_model_takes_the_place_of_the_assumed_one(store):
    short, long = chat("hi", "hello"), chat("hi", "hello", "more?", "yes")
    first = add(store, short)
    versions = {store.version(first.id)}
    for log, given, status, model in [
        (short, "gpt-4o", "updated", "gpt-4o"),
        (short, "gpt-4o", "unchanged", "gpt-4o"),
        (short, None, "unchanged", "gpt-4o"),
        (long, None, "updated", "gpt-4o"),
        (short, "claude-sonnet-4-5", "updated", "claude-sonnet-4-5"),
    ]:
        assert store.add(*read(log), model=given) == (first.id, status)
        assert [row.model for row in store.search().rows] == [model]
        assert store.load(first.id).threads[0].calls[0].model == model
        assert (store.version(first.id) in versions) == (status == "unchanged")
        versions.add(store.version(first.id))
    assert store.overview().calls == 2


def test_a_model_changes_nothing_where_every_call_names_its_own(store):
    first = add(store, transcript())
    assert store.add(*read(transcript()), model="gpt-4o") == (first.id, "unchanged")


@pytest.mark.parametrize("copy", [transcript(), transcript().replace(b"\n", b"\r\n")], ids=["same", "CRLF"])
@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE ctxviz_chunks SET data = substr(data, 9)",
        "UPDATE ctxviz_chunks SET data = substr(data, 1, 300)",
        "DELETE FROM ctxviz_chunks",
    ],
)
def test_importing_again_mends_a_damaged_copy(store, url, damage, copy):
    first = add(store, transcript())
    sql(url, damage)
    assert add(store, copy) == (first.id, "updated")
    assert stored_text(url) == copy and store.overview().calls == 3


def test_sessions_are_found_by_id_until_they_are_deleted(store):
    kept, gone = (add(store, transcript(session=name, prompt=name)).id for name in ("kept", "gone"))
    assert store.find([kept, gone]).keys() == {kept, gone}
    store.delete(gone)
    assert {id: row.title for id, row in store.find([kept, gone]).items()} == {kept: "kept"}


def test_policies_are_saved_replaced_and_deleted(store):
    store.save_policy(Policy.preset("fifo", window=1000), "mine")
    store.save_policy(Policy.preset("fifo", window=2000), "mine")
    store.save_policy(Policy.preset("smart"))
    mine = Policy.preset("fifo", window=2000).replace(name="mine")
    assert store.policies() == {"mine": mine, "smart": Policy.preset("smart")}
    store.delete_policy("smart")
    assert list(store.policies()) == ["mine"]
    assert store.has_policy(" mine ") and not store.has_policy("smart")
    with pytest.raises(CtxvizError, match="no saved policy"):
        store.delete_policy("smart")
    with pytest.raises(CtxvizError, match="needs a name"):
        store.save_policy(mine, " ")


def test_threads_share_one_store(store):
    def work(number):
        added = add(store, chat(json.dumps(number % 6), "ok"))
        assert store.overview([added.id]).calls == 1 and store.search().total
        return added.status

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(24))).count("added") == 6
