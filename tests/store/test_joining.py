"""Pieces of one log that arrive apart, forks, and logs that were deleted."""

import json
import shutil
from itertools import permutations

import pytest

from ctxviz import load
from ctxviz.readers import read_uploads
from ctxviz.store import Store
from ctxviz.store.packing import PackedFile
from ctxviz.store.sign_outs import SignOuts
from tests.readers.formats.test_codex import record, said, turn, usage
from tests.store.logs import add, chat, read_only, sql, transcript


def agent(calls=2, name="a1", prompt="Look around"):
    log = transcript(calls, ids=name, prompt=prompt, day=2)
    return log.replace(b'"cwd"', b'"isSidechain": true, "agentId": "%b", "cwd"' % name.encode())


def rollout(id, calls=2, spawns=(), prompt="Go on", **meta):
    records = [record("session_meta", id=id, cwd="/app", **meta), turn()]
    records += [record("event_msg", type="collab_agent_spawn_end", new_thread_id=child) for child in spawns]
    for n in range(1, calls + 1):
        records += [said("user", f"{prompt} {id}"), said("assistant", f"{id} {n}"), usage(900, 900 * n)]
    return "".join(json.dumps(each) + "\n" for each in records).encode()


def gemini(id, calls, **header):
    spawn = [{"id": "t1", "name": "investigator", "args": {}, "agentId": "kid"}]
    messages = [{"id": "u", "type": "user", "content": f"Go, {id}"}]
    messages += [
        {"id": f"{id}{n}", "type": "gemini", "content": "Done", "toolCalls": spawn} for n in range(calls)
    ]
    return json.dumps({"sessionId": id, "projectHash": "ab", "messages": messages} | header).encode()


AGENT_FILE = "s1/subagents/agent-a1.jsonl"
PARENT, CHILD = "01/rollout-p.jsonl", "02/rollout-c.jsonl"
FAMILY = {PARENT: rollout("p", 3, ["c"]), CHILD: rollout("c", parent_thread_id="p")}
ARRIVALS = {
    "grown without its sub-agent": (
        [{"s1.jsonl": transcript(3), AGENT_FILE: agent()}, {"s1.jsonl": transcript(5)}],
        [2, 5],
    ),
    "grown and renamed": (
        [{"s1.jsonl": transcript(3), AGENT_FILE: agent()}, {"s1 (1).jsonl": transcript(5)}],
        [2, 5],
    ),
    "each file alone": (
        [{"s1.jsonl": transcript(3)}, {"agent-a1.jsonl": agent()}, {"agent-a2.jsonl": agent(4, "a2")}],
        [2, 3, 4],
    ),
    "a grown sub-agent": (
        [{"s1.jsonl": transcript(3), AGENT_FILE: agent()}, {"agent-a1.jsonl": agent(4)}],
        [3, 4],
    ),
    "the next days": (
        [
            {PARENT: FAMILY[PARENT]},
            {CHILD: rollout("c", 2, ["g"], parent_thread_id="p")},
            {"03/rollout-g.jsonl": rollout("g", 1, parent_thread_id="c")},
        ],
        [1, 2, 3],
    ),
    "a parent that grows": (
        [{PARENT: rollout("p", 1, ["c"])}, {CHILD: FAMILY[CHILD]}, {PARENT: FAMILY[PARENT]}],
        [2, 3],
    ),
    "a rewritten document": (
        [
            {"chat.json": gemini("s", 1), "s/kid.json": gemini("kid", 2, kind="subagent")},
            {"chat.json": gemini("s", 3)},
        ],
        [2, 3],
    ),
}


def upload(store, files, if_edited=None):
    loaded = read_uploads(files.items())
    return [store.add(each, loaded.sources[each], if_edited=if_edited) for each in loaded.sessions]


def written(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def calls_per_thread(store):
    [row] = store.search().rows
    return sorted(len(thread.calls) for thread in store.load(row.id).threads)


def files_in(url):
    return [PackedFile("", data).open().read() for (data,) in sql(url, "SELECT data FROM ctxviz_chunks")]


@pytest.mark.parametrize(("arrivals", "expected"), ARRIVALS.values(), ids=ARRIVALS)
def test_pieces_join_in_any_order(store, url, tmp_path, arrivals, expected):
    for number, order in enumerate(permutations(arrivals)):
        folders = [written(tmp_path / f"{number}-{at}", files) for at, files in enumerate(order)]
        first = upload(store, order[0])[0].id
        for files, folder in zip(order[1:], folders[1:], strict=True):
            upload(store, files) if number % 2 else store.import_paths([folder], restore=[folder])
        assert calls_per_thread(store) == expected and store.overview().calls == sum(expected)
        version, kept = store.version(first), files_in(url)
        lines = [data for files in order for name, data in files.items() if name.endswith("l")]
        assert all(any(file.startswith(data) for file in kept) for data in lines)
        again = store.import_paths(folders)
        assert (set(again.unchanged), again.added + again.updated, again.edited) == ({first}, [], [])
        assert store.version(first) == version
        store.delete(first)


@pytest.mark.parametrize("order", [(PARENT, CHILD), (CHILD, PARENT)])
def test_a_piece_joins_one_that_was_stored_before_ties_were_kept(store, url, order):
    for name in order:
        sql(url, "DELETE FROM ctxviz_kin", "UPDATE ctxviz_sessions SET fingerprint = ''")
        upload(store, {name: FAMILY[name]})
    assert calls_per_thread(store) == [2, 3]


def test_one_import_reports_a_family_once(store, tmp_path):
    report = store.import_paths([written(tmp_path / "sessions", FAMILY)])
    assert report.summary() == "1 added, 0 updated, 0 unchanged, 0 refused"
    written(tmp_path / "sessions", {CHILD: rollout("c", 4, parent_thread_id="p")})
    later = store.import_paths([tmp_path / "sessions"], replace=True)
    assert (later.added, later.updated, later.unchanged) == ([], report.added, [])
    assert calls_per_thread(store) == [3, 4]


@pytest.mark.parametrize("folder", ["codex/v0.118-forks", "claude-code/v2.1.114-team-subagents"])
def test_real_logs_that_arrive_file_by_file_read_as_their_folder(corpus, tmp_path, folder):
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        for number, file in enumerate(sorted((corpus / folder).rglob("*.jsonl"))):
            (day := tmp_path / str(number)).mkdir()
            store.import_paths([shutil.copy(file, day)])
        assert calls_per_thread(store) == sorted(len(t.calls) for t in load(corpus / folder).threads)


@pytest.mark.parametrize(
    "other",
    [
        {"s1.jsonl": transcript(5, prompt="Another task")},
        {"agent-a9.jsonl": agent().replace(b'"s1"', b'"s2"')},
        {"agent-a1.jsonl": agent(prompt="Another task")},
    ],
    ids=["the same id", "another's sub-agent", "an edited sub-agent"],
)
def test_what_is_no_piece_changes_nothing(store, other):
    [first] = upload(store, {"s1.jsonl": transcript(3), AGENT_FILE: agent()})
    version = store.version(first.id)
    assert upload(store, other)[0].status == "added" and store.version(first.id) == version


def test_a_redacted_sub_agent_replaces_its_own_file_alone(store, url):
    upload(store, {PARENT: FAMILY[PARENT], CHILD: rollout("c", prompt="hunter2", parent_thread_id="p")})
    copies = []
    upload(store, {CHILD: FAMILY[CHILD]}, copies.append)
    store.replace(*copies)
    assert calls_per_thread(store) == [2, 3] and sorted(files_in(url)) == sorted(FAMILY.values())


@pytest.mark.parametrize(
    ("stored", "cut"),
    [
        ({"s1.jsonl": transcript(3)}, {"s1.jsonl": transcript(3)[:-20]}),
        ({"s1.jsonl": transcript(3), AGENT_FILE: agent()}, {"s1.jsonl": transcript(2)}),
        ({"s1.jsonl": transcript(3), AGENT_FILE: agent()}, {"agent-a1.jsonl": agent(1)}),
        ({"chat.json": chat("a", "b", "a", "b")}, {"chat.json": chat("a", "b")}),
    ],
    ids=["in a line", "without its sub-agent", "a sub-agent", "a document"],
)
def test_a_cut_off_copy_is_told_that_the_stored_one_is_longer(store, stored, cut):
    [first], copies = upload(store, stored), []
    assert upload(store, cut, copies.append) == [(first.id, "unchanged")]
    assert ["is longer, and was left as it is" in copy.notice for copy in copies] == [True]


def test_forks_are_numbered_while_there_is_something_to_tell_apart(store):
    logs = [transcript(calls, name, ids="01AbCdEfGh2iJ3kL4mN5") for calls, name in ((2, "one"), (3, "two"))]
    fork = rollout("f", forked_from_id="p").replace(b"T00", b"T01").replace(b"T01", b"T00", 1)
    logs += [transcript(session="alone", day=2), rollout("p"), fork]
    one, two, _, _, stated = ids = [add(store, log).id for log in logs]
    assert store.fork_numbers(ids) == {one: 1, two: 2, stated: 1}
    store.delete(one)
    assert store.fork_numbers(ids) == {stated: 1}


@pytest.mark.parametrize(
    ("files", "grown"),
    [
        ({"s1.jsonl": transcript(3)}, {"s1.jsonl": transcript(5), AGENT_FILE: agent()}),
        (FAMILY, {"03/rollout-g.jsonl": rollout("g", parent_thread_id="c")}),
        ({"chat.json": chat("hi", "hello")}, {}),
    ],
    ids=["Claude Code", "Codex", "no id"],
)
def test_a_deleted_log_comes_back_only_when_asked_for(store, tmp_path, files, grown):
    folder = written(tmp_path / "logs", files)
    store.delete(*store.import_paths([folder]).added)
    for more in ({}, grown):
        report = store.import_paths([written(folder, more)])
        assert "left out as deleted earlier" in report.summary() and store.search().total == 0
    main = folder / next(iter(files))
    assert store.import_paths([main], restore=()).left_out == 1
    store.delete(*store.import_paths([main]).added)
    store.delete(upload(store, files)[0].id)
    assert store.import_paths([folder], restore=[folder]).added
    assert not store.import_paths([folder]).left_out


def test_a_restored_log_goes_on_growing_and_other_logs_are_not_held_back(store, tmp_path):
    folder = written(tmp_path / "logs", FAMILY | {"last.json": chat("hi", "hello")})
    for id in store.import_paths([folder]).added:
        store.delete(id)
    store.import_paths([folder / PARENT, folder / CHILD])
    grown = {PARENT: rollout("p", 5, ["c"]), CHILD: rollout("c", 4, parent_thread_id="p")}
    assert store.import_paths([written(folder, grown)]).left_out == 1
    assert calls_per_thread(store) == [4, 5]
    assert store.import_paths([written(folder, {"last.json": chat("Another run", "ok")})]).added


def test_a_version_that_was_replaced_does_not_come_back(store, tmp_path):
    folder, copies = written(tmp_path / "logs", {"s1.jsonl": transcript(prompt="Use hunter2")}), []
    store.import_paths([folder])
    upload(store, {"s1.jsonl": transcript(prompt="Use [REDACTED]")}, copies.append)
    store.replace(*copies)
    assert store.import_paths([folder]).left_out == 1
    assert [row.title for row in store.search().rows] == ["Use [REDACTED]"]


def test_a_sign_out_reaches_other_processes_until_its_cookie_has_expired(url, monkeypatch):
    SignOuts(url).add(1, -1)
    SignOuts(url).add(2, 60)
    assert [key in SignOuts(url) for key in (1, 2, 3)] == [False, True, False]
    reading = SignOuts(read_only(url, monkeypatch))
    reading.add(3, 60)
    assert 2 in reading and 3 in reading
