"""The parsed record that is kept beside each log."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from sqlalchemy import Engine, event

import ctxviz
from ctxviz.readers.inputs.content import zstd
from ctxviz.readers.reading import Reading
from ctxviz.store import Store, fingerprints, preparing, writing
from ctxviz.store.packing import unpack, unpack_record
from tests.store.logs import add, chat, everything_in, read, read_only, sql, transcript

DAMAGES = [
    "DELETE FROM ctxviz_records",
    "UPDATE ctxviz_records SET data = substr(data, 1, 300)",
    "UPDATE ctxviz_records SET data = substr(data, 9)",
    "UPDATE ctxviz_records SET fingerprint = 'of other code'",
]


@pytest.fixture
def parsed(monkeypatch):
    """Grows by one each time that a log is parsed."""
    logs, finish = [], Reading._finished
    monkeypatch.setattr(Reading, "_finished", lambda *given: logs.append(1) or finish(*given))
    return logs


def import_log(store, path, data, **options):
    path.write_bytes(data)
    [id] = store.import_paths([path], **options).added
    return id


@pytest.mark.parametrize(
    ("log", "model"), [(transcript(), None), (transcript(), "gpt-4o"), (chat("hi", "hello"), "gpt-4o")]
)
def test_importing_and_opening_parse_a_log_once(store, tmp_path, parsed, log, model):
    add(store, chat("ho", "hello"))
    parsed.clear()
    session = store.load(import_log(store, tmp_path / "log.jsonl", log, model=model))
    assert len(parsed) == 1
    assert session.to_bytes() == ctxviz.load(tmp_path / "log.jsonl", model=model).to_bytes()


@pytest.mark.parametrize("later", [transcript(5), transcript(2, prompt="Fix the linter")])
def test_the_record_follows_a_file_that_changes_during_the_import(store, tmp_path, monkeypatch, later):
    path, pack = tmp_path / "log.jsonl", preparing.pack
    monkeypatch.setattr(preparing, "pack", lambda *given: path.write_bytes(later) and pack(*given))
    assert everything_in(store.load(import_log(store, path, transcript(2)))) == everything_in(read(later)[0])


def test_the_record_comes_from_the_files_and_not_from_the_given_session(store):
    session, sources = read(transcript())
    assert store.load(store.add(replace(session, project="changed"), sources).id).project == "/app"


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_unusable_record_is_rebuilt(store, url, parsed, damage):
    id = add(store, transcript()).id
    before = store.load(id).to_bytes()
    sql(url, damage)
    parsed.clear()
    assert [store.load(id).to_bytes() for _ in range(2)] == [before, before]
    assert len(parsed) == 1


def test_a_long_record_that_packs_very_well_is_read_back(store, url, tmp_path, monkeypatch):
    monkeypatch.setattr("ctxviz.readers.inputs.limits.MAX_PACKED_RECORD_BYTES", 1000)
    id = import_log(store, tmp_path / "chat.json", chat("again and " * 20_000, "ok"))
    sql(url, "DELETE FROM ctxviz_records")
    assert len(store.load(id).threads[0].calls) == 1


def test_no_flipped_bit_gives_another_session():
    prepared = preparing.prepare(*read(transcript(1)), None, ())
    sound = unpack_record(prepared.record).to_bytes()
    for place in range(len(prepared.record)):
        damaged = bytearray(prepared.record)
        damaged[place] ^= 4
        session = unpack_record(bytes(damaged))
        assert session is None or session.to_bytes() == sound


def test_a_read_only_store_parses_the_log(url, monkeypatch):
    with Store(url) as store:
        id = add(store, transcript()).id
    sql(url, "DELETE FROM ctxviz_records")
    with Store(read_only(url, monkeypatch)) as store:
        assert len(store.load(id).threads[0].calls) == 3
    assert sql(url, "SELECT count(*) FROM ctxviz_records") == [(0,)]


def test_a_session_that_is_deleted_while_it_is_parsed_leaves_no_record(store, url, monkeypatch):
    id = add(store, transcript()).id
    sql(url, "DELETE FROM ctxviz_records")
    monkeypatch.setattr("ctxviz.store.store.unpack", lambda log: store.delete(id) or unpack(log))
    store.load(id)
    assert sql(url, "SELECT count(*) FROM ctxviz_records") == [(0,)]


def test_another_encoding_outdates_records_and_figures(store, monkeypatch):
    log = chat("Grüße, 你好世界 " * 50, "ok")
    id = add(store, log).id
    [before] = store.search().rows
    monkeypatch.setenv("CTXVIZ_ENCODING", "cl100k_base")
    assert everything_in(store.load(id)) == everything_in(read(log)[0])
    assert store.outdated() == 1 and store.rebuild() == []
    assert store.search().rows[0].peak != before.peak


def test_the_fingerprint_follows_the_code_that_derives(tmp_path, monkeypatch):
    package = shutil.copytree(Path(ctxviz.__file__).parent, tmp_path / "ctxviz")
    hashes = [fingerprints.hash_of_code(package)]
    assert fingerprints.fingerprint().startswith(hashes[0])
    for name in ("ui/main.py", "readers/formats/pi.py", "tokens/fits.json", "analysis/cost.py"):
        with (package / name).open("a") as file:
            file.write("\n")
        hashes.append(fingerprints.hash_of_code(package))
    monkeypatch.setattr(fingerprints, "version", lambda _: "0")
    assert hashes[0] == hashes[1] and len({*hashes, fingerprints.hash_of_code(package)}) == 5


def test_a_record_lacks_what_scrubbing_removed(store, url, tmp_path):
    request = {
        "model": "gpt-4o",
        "messages": [{"role": "user", "content": "hi"}],
        "headers": {"a": "hunter2"},
    }
    reply = {"choices": [{"message": {"role": "assistant", "content": "hello"}}]}
    line = json.dumps({"request": request, "response": reply}).encode() + b"\n"
    import_log(store, tmp_path / "log.jsonl", line + b'{"hunter2\n' + line)
    [(record,)] = sql(url, "SELECT data FROM ctxviz_records")
    assert b"hello" in zstd.decompress(record) and b"hunter2" not in zstd.decompress(record)


@pytest.mark.parametrize("action", ["delete", "replace"])
def test_a_record_is_erased_from_sqlites_files(tmp_path, action):
    url = f"sqlite:///{tmp_path}/store.db"
    with Store(url) as store:
        id = add(store, transcript(prompt="Use hunter2")).id
        [(record,)] = sql(url, "SELECT data FROM ctxviz_records")
        if action == "delete":
            store.delete(id)
        else:
            store.add(*read(transcript(prompt="Use [REDACTED]")), if_edited=store.replace)
        on_disk = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
    assert record[-30:] not in on_disk and record[30:60] not in on_disk


def test_a_cut_off_archive_gives_the_record_of_what_was_stored(store, tmp_path):
    id = import_log(store, tmp_path / "log.jsonl.gz", gzip.compress(transcript(20))[:-60])
    with store._database.reading() as connection:
        log = writing.read_log(connection, connection.execute(writing.sessions.select()).one())
    assert store.load(id).to_bytes() == unpack(log).to_bytes()


def test_real_logs_records_are_what_their_stored_copies_give(corpus):
    prepared = [each for each in preparing.prepare_paths([corpus], None, ()) if hasattr(each, "record")]
    assert len(prepared) > 50
    for each in prepared:
        assert unpack_record(each.record).to_bytes() == unpack(each.log).to_bytes(), each.log.name


@pytest.mark.parametrize(
    "log_of",
    [
        lambda n: chat("hi", f"reply {n}"),
        lambda n: chat("hi", "hello", f"question {n}", "yes"),
        lambda n: transcript(2).replace(b"f1.py", b"f%d.txt" % n),
    ],
    ids=["one prompt", "one opening", "one session id"],
)
def test_the_work_for_a_log_does_not_grow_with_its_namesakes(store, log_of):
    statements, counts = [], []

    def note(*_):
        statements.append(1)

    event.listen(Engine, "before_cursor_execute", note)
    for number in range(24):
        statements.clear()
        assert store.add(*read(log_of(number)), if_edited=lambda _: None).status == "added"
        counts.append(len(statements))
    event.remove(Engine, "before_cursor_execute", note)
    assert counts[-1] <= counts[11]


def test_a_rewritten_log_is_found_among_many_namesakes(store):
    ids = [add(store, chat("hi", "hello", f"{n}?", "yes")).id for n in range(8)]
    assert add(store, chat("hi", "hello", "1?", "yes", "more?", "no")) == (ids[1], "updated")
    assert add(store, chat("hi", "hello", "1?", "yes")) == (ids[1], "unchanged")
