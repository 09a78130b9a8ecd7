"""Folders, archives, uploads and bad input, through the public functions."""

import gc
import gzip
import io
import json
import os
import tracemalloc
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxviz.model import LogError, Timeline
from ctxviz.readers import files, find_logs, load, load_all, read_paths, read_uploads
from ctxviz.readers.formats import claude_code
from ctxviz.readers.inputs import limits
from ctxviz.readers.inputs.content import zstd
from ctxviz.readers.inputs.framing import pieces
from ctxviz.store import Store, discover

ONE = "11111111-1111-4111-8111-111111111111"
TWO = "22222222-2222-4222-8222-222222222222"


def records(n_calls=3, session=ONE, agent=None, tag="m", usage=None):
    common = {"sessionId": session, "isSidechain": bool(agent), "cwd": "/repo", "version": "2.1.0"}
    common |= {"agentId": agent} if agent else {}
    for i in range(n_calls):
        parent = f"{tag}a{i - 1}" if i else None
        asked = {"role": "user", "content": f"Question {i} about café opening hours"}
        yield common | {"type": "user", "uuid": f"{tag}u{i}", "parentUuid": parent, "message": asked}
        reply = {
            "id": f"msg_{tag}{i}",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "content": [{"type": "text", "text": f"Answer {i}"}],
            "usage": usage or {"input_tokens": 100 + 20 * i, "output_tokens": 4},
        }
        yield common | {
            "type": "assistant",
            "uuid": f"{tag}a{i}",
            "parentUuid": f"{tag}u{i}",
            "message": reply,
        }


def log(*args, **options):
    return "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records(*args, **options)).encode()


def chat(**more):
    usage = {"input_tokens": 50, "output_tokens": 2, "input_token_details": more}
    return [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Hello", "usage_metadata": usage}]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def write(folder, members):
    for name, data in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def prompts(session):
    return [[call.usage.prompt for call in thread.calls] for thread in session.threads]


def upload(data, name="log.jsonl"):
    loaded = read_uploads([(name, data)])
    assert not loaded.refused
    (session,) = loaded.sessions
    return session


def refusal(data, name="log.json", **options):
    loaded = read_uploads([(name, data)], **options)
    assert not loaded.sessions
    (error,) = loaded.refused
    return str(error)


FAMILY = {f"{ONE}.jsonl": log(), f"{ONE}/subagents/agent-a1.jsonl": log(2, agent="a1", tag="s")}
PACKED = {f"{name}.gz": gzip.compress(data) for name, data in FAMILY.items()}
CLUTTER = {"__MACOSX/._x.jsonl": b"\0\5\26\7", "notes.txt": b"To do", "a.png": b"\x89PNG"}


@pytest.mark.parametrize(
    "members",
    [
        FAMILY | CLUTTER,
        PACKED,
        {f"{name}.zst": zstd.compress(data[:99]) + zstd.compress(data[99:]) for name, data in FAMILY.items()},
        {"deep/logs.zip": zipped(FAMILY | CLUTTER)},
        {"outer.zip": zipped({"inner.zip": zipped(PACKED)})},
    ],
    ids=["plain", "gzip", "zstd", "zip", "zip in zip"],
)
def test_every_packing_gives_the_same_session(tmp_path, members):
    for loaded in read_paths([write(tmp_path, members)]), read_uploads([("all.zip", zipped(members))]):
        assert not loaded.refused
        (session,) = loaded.sessions
        assert prompts(session) == [[100, 120, 140], [100, 120]]
        assert (session.files, session.warnings) == (list(FAMILY), [])


def test_a_named_file_finds_gzipped_neighbours(tmp_path):
    assert len(load(write(tmp_path, PACKED) / f"{ONE}.jsonl.gz").threads) == 2


def test_flat_uploads_give_each_main_file_its_own_subagents():
    batch = [
        ("agent-b.jsonl", log(1, TWO, "b", "b")),
        ("agent-a.jsonl", log(2, ONE, "a", "a")),
        (f"{ONE}.jsonl", log(3)),
        (f"{TWO}.jsonl", log(4, TWO, tag="t")),
    ]
    loaded = read_uploads(batch)
    assert [[len(thread.calls) for thread in s.threads] for s in loaded.sessions] == [[3, 2], [4, 1]]


def test_sources_give_the_session_again(tmp_path):
    loaded = read_paths([write(tmp_path / "project", PACKED)])
    kept = []
    for source in loaded.sources[loaded.sessions[0]]:
        with source.open() as stream:
            kept.append((source.name, stream.read()))
    assert dict(kept) == FAMILY
    (again,) = read_uploads(kept).sessions
    assert (again.name, prompts(again)) == (loaded.sessions[0].name, prompts(loaded.sessions[0]))


def test_source_names_stay_inside_their_folder():
    assert upload(zipped({"../../x/log.jsonl": log()}), "a.zip").files == ["log.jsonl"]


def test_uploads_with_one_name_stay_apart_unless_they_are_equal():
    loaded = read_uploads([("log.jsonl", log()), ("log.jsonl", log(2, TWO)), ("log.jsonl", log())])
    assert [session.name for session in loaded.sessions] == ["log.jsonl", "log (2).jsonl"]


def test_one_bad_file_does_not_stop_the_rest():
    loaded = read_uploads([("a.txt", b"Hello"), ("b.zip", b"PK"), ("c.jsonl", log())])
    assert [session.name for session in loaded.sessions] == ["c.jsonl"]
    assert [str(error)[:5] for error in loaded.refused] == ["a.txt", "b.zip"]


def test_forks_in_one_folder_count_shared_calls_once(tmp_path):
    tag = "011CdW9xK2pQ7mZr4TbV8nYh"
    own = list(records(3, TWO, tag=tag))
    own[-1]["message"] |= {"id": "msg_fork", "usage": {"input_tokens": 141}}
    write(tmp_path, {"a.jsonl": log(4, tag=tag), "b.jsonl": "\n".join(map(json.dumps, own)).encode()})
    session = load(tmp_path)
    assert [thread.name for thread in session.threads] == ["a", "b"]
    assert prompts(session) == [[100, 120, 140, 160], [141]]
    assert list(Timeline.recorded(session.threads[1]).prompt_tokens) == [141]
    assert "2 calls that several of them share are counted once" in session.warnings
    assert [len(each.threads[0].calls) for each in load_all(tmp_path)] == [4, 3]


def test_sessions_with_one_file_name_are_named_by_folder(tmp_path):
    write(tmp_path, {"x/log.jsonl": log(), "y/log.jsonl": log(2, TWO, tag="t")})
    assert [thread.name for thread in load(tmp_path).threads] == ["x/log", "y/log"]


def test_find_logs_lists_main_files_only(tmp_path):
    write(tmp_path, FAMILY | CLUTTER | {"more.zip": zipped(FAMILY)})
    assert [path.name for path in find_logs(tmp_path)] == [f"{ONE}.jsonl", "more.zip"]


@pytest.mark.parametrize("folder", [f"{TWO}/subagents/", ""])
def test_find_logs_lists_a_sub_agent_whose_main_file_is_missing(tmp_path, folder):
    agents = {f"{folder}agent-b.jsonl": log(1, TWO, "b"), "agent-c.jsonl": log(1, ONE, "c")}
    write(tmp_path, FAMILY | agents)
    assert [path.name for path in find_logs(tmp_path)] == [f"{ONE}.jsonl", "agent-b.jsonl"]


def test_progress_rises_to_one():
    seen = []
    read_uploads([("a.jsonl", log(1500))], progress=lambda fraction, name: seen.append((fraction, name)))
    assert len(seen) > 2
    assert seen == sorted(seen)
    assert seen[-1] == (1.0, "a.jsonl")


def test_model_fills_in_only_calls_that_name_none():
    loaded = read_uploads([("a.json", json.dumps(chat()).encode()), ("b.jsonl", log())], model="gpt-4o")
    assert [s.threads[0].calls[0].model for s in loaded.sessions] == ["gpt-4o", "claude-sonnet-4-5"]
    assert gc.isenabled()


@pytest.mark.parametrize("indent", [None, 2])
def test_a_document_is_parsed_once(tmp_path, monkeypatch, indent):
    parsed = []
    monkeypatch.setattr(files, "pieces", lambda *args: parsed.append(1) or pieces(*args))
    load(write(tmp_path, {"a.json": json.dumps(chat(), indent=indent).encode()}))
    assert len(parsed) == 1


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + log().replace(b"\n", b"\r\n\r\n"),
        log().replace(b"\n", b"\n\xef\xbb\xbf", 1),
        log().replace(b"\n", b"\r"),
        log().decode().encode("utf-16"),
        log().replace(b"Answer 1", b"Answer \\ud83d").replace(b'"output_tokens": 4', b'"output_tokens": NaN'),
        json.dumps(list(records())).encode(),
        json.dumps(list(records()), indent=2).encode(),
        b"[\n" + log().strip().replace(b"\n", b",\n") + b"\n]",
        "\n".join(json.dumps(record, indent=2) for record in records()).encode(),
        "".join(json.dumps(record, indent=2) for record in records()).encode(),
        gzip.compress(log()),
        zstd.compress(log()),
    ],
    ids=range(12),
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(data):
    session = upload(data)
    assert (prompts(session), session.warnings) == ([[100, 120, 140]], [])
    assert any("café" in span.block.text for span in session.threads[0].spans)


@pytest.mark.parametrize(
    "damage", [b'{"type": "user",', b"{", b'ser"}}', b"\0" * 50, b"[" * 5000, b"[info] up"]
)
@pytest.mark.parametrize("at", [0, 1, 6])
def test_a_damaged_line_costs_that_line_alone(damage, at):
    lines = log().splitlines()
    session = upload(b"\n".join([*lines[:at], damage, *lines[at:]]))
    assert prompts(session) == [[100, 120, 140]]
    assert [warning.split(":")[0] for warning in session.warnings] == [f"line {at + 1}"]


def test_warnings_name_other_files_and_are_capped(tmp_path):
    agent = f"{ONE}/subagents/agent-a1.jsonl"
    odd = json.dumps({"type": "hologram", "sessionId": ONE}).encode()
    members = {f"{ONE}.jsonl": log() + odd, agent: FAMILY[agent] + b'{"cut\n' * 30}
    warnings = load(write(tmp_path, members)).warnings
    assert warnings[0].startswith("agent-a1.jsonl: line 5: ")
    assert warnings[20:] == [
        "and 10 more warnings",
        "skipped 1 record(s) of unknown type: 'hologram' (1), from line 7",
    ]


def test_a_cut_off_gzip_gives_what_is_readable():
    packed = gzip.compress(log(200))
    session = upload(packed[: len(packed) // 2], "log.jsonl.gz")
    assert 50 < len(session.threads[0].calls) < 200
    assert "gzip stream is cut off" in session.warnings[0]


def encrypted():
    data = bytearray(zipped({"a.jsonl": log()}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


def nested(depth):
    return zipped({"a.zip": nested(depth - 1)} if depth > 1 else {"a.jsonl": log()})


REFUSALS = [
    ("a.json", b"", "a.json: the file is empty. ctxviz reads"),
    ("a.json", b" \n\n", "is empty"),
    ("a.json", bytes(range(256)) * 9, "binary data"),
    ("a.json", b"SQLite format 3\0", "SQLite"),
    ("a.csv", b"a,b\n1,2\n", "line 1: text that is not JSON. ctxviz reads"),
    ("a.json", b'{"colour": 1}', "object with the keys 'colour'. ctxviz reads"),
    ("a.json", b"[]", "an empty JSON array"),
    ("a.json", b'\n{\n\n "a": 1,\n "b": oops\n}\n', "a.json: line 5: not valid JSON"),
    ("a.json", b'{\n "a": 1,\n "b": "cu', "a.json: line 3: cut off"),
    ("a.json", b"[" * 100_000, "nested more than 500 levels"),
    ("a.jsonl", log().splitlines()[0], "claude-code log with no model call"),
    ("a.zip", zipped(FAMILY)[:200], "damaged or cut-off archive"),
    ("a.zip", zipped({}), "holds no files"),
    ("a.zip", zipped(CLUTTER), "none of its 2 files is a log"),
    ("a.zip", encrypted(), "encrypted"),
    ("a.zip", nested(4), "nested more than 3 deep"),
    ("a.zst", zstd.compress(log())[:20], "zstd stream is cut off"),
    ("a.zst", zstd.compress(log())[:4] + b"\xff" * 40, "damaged"),
    ("a.gz", b"\x1f\x8b\x08" + b"\xff" * 40, "cut off"),
    ("a.gz", gzip.compress(log())[:-8] + b"\0" * 8, "damaged"),
]


@pytest.mark.parametrize(("name", "data", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_a_refusal_says_what_was_found(name, data, message):
    assert message in refusal(data, name)


def test_size_limits_hold_for_packed_files_too():
    big = log() + b"\n" * 3_000_000
    halves = {name: gzip.compress(big[:1_500_000]) for name in ("a.gz", "b.gz")}
    assert "is more than the limit of 2 MB" in refusal(big, limit=2_000_000)
    assert "unpacks to more than" in refusal(gzip.compress(big), "a.gz", limit=2_000_000)
    assert "unpacks to more than" in refusal(zipped({"a.jsonl": big}), "a.zip", limit=2_000_000)
    assert "unpacks to more than" in str(read_uploads([("a.zip", zipped(halves))], limit=2_000_000).refused)


def test_too_many_files_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 1)
    assert "limit of 1 files" in refusal(zipped(FAMILY), "a.zip")


def test_paths_that_cannot_be_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "up").symlink_to(tmp_path)
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(limits.MAX_PATH_BYTES + 1)
    for name, message in {
        "pipe": "a pipe",
        "loop": "cannot be read",
        "no": "no such",
        "huge": "limit",
    }.items():
        with pytest.raises(LogError, match=message):
            load(tmp_path / name)
    assert prompts(load(write(tmp_path, {"a.jsonl": log()}))) == [[100, 120, 140]]


def test_a_reader_that_trips_gives_a_refusal(monkeypatch):
    monkeypatch.setattr(claude_code, "read", lambda file: {}["missing"])
    assert "not in the shape of a claude-code log" in refusal(log())


def test_cache_reads_above_the_prompt_are_unknown():
    reported = {"prompt_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi", "usage": reported}]
    session = upload(json.dumps(messages).encode())
    usage = session.threads[0].calls[0].usage
    assert (usage.cache_read or 0) <= usage.prompt
    assert "more cached tokens" in session.warnings[0]


@given(st.sampled_from([log(), gzip.compress(log()), zstd.compress(log()), zipped(FAMILY)]), st.data())
def test_any_changed_bytes_give_a_session_or_a_refusal(original, data):
    at = data.draw(st.integers(0, len(original)))
    changed = original[:at] + data.draw(st.binary(max_size=4)) + original[at + data.draw(st.integers(0, 9)) :]
    loaded = read_uploads([("a.zip" if original.startswith(b"PK") else "a.jsonl", changed)])
    assert loaded.sessions or loaded.refused


def test_a_json_file_in_a_folder_that_holds_no_json_is_named(tmp_path):
    (tmp_path / "run.json").write_text(
        '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]'
    )
    (tmp_path / "broken.jsonl").write_text("Bad gateway\n")
    (tmp_path / "notes.txt").write_text("Bad gateway\n")
    [warning] = load(tmp_path).warnings
    assert "broken.jsonl: line 1: text that is not JSON" in warning


def test_an_empty_reply_in_a_message_list_is_a_call(tmp_path):
    turns = [("user", "Hi"), ("assistant", ""), ("user", ""), ("assistant", "Hi"), ("user", "")]
    path = tmp_path / "run.json"
    path.write_text(json.dumps([{"role": role, "content": text} for role, text in turns]))
    assert [len(call.reply) for call in load(path).threads[0].calls] == [0, 1]


def test_a_cut_at_any_byte_costs_only_the_cut_record():
    first, second, third, fourth = log(2).splitlines(keepends=True)
    for cut in range(1, len(second) - 1):
        for after in ([], [third], [third.strip(), fourth]):
            stream = io.BufferedReader(io.BytesIO(first + second[:cut] + b"".join(after)))
            assert [piece.text for piece in pieces(stream)] == [first, second[:cut], *after]


def test_records_that_share_a_line_survive_the_store(tmp_path):
    marked = log().replace(b'"cwd"', b'"headers": {"cookie": "hunter2"}, "cwd"')
    write(tmp_path, {"a.jsonl": marked.replace(b"\n", b"", 3)})
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        [added] = store.import_paths([tmp_path / "a.jsonl"]).added
        assert prompts(store.load(added)) == [[100, 120, 140]]


def test_linked_folders_are_read_and_each_log_once(tmp_path):
    top = write(tmp_path / "top", {"real/b.jsonl": log(2, TWO, tag="t")})
    write(tmp_path, {"beside.jsonl": log(1, "other", tag="o")})
    away = write(tmp_path / "away", FAMILY)
    links = {"away": away, "again": away, "alias": top / "real", "a.jsonl": top / "real/b.jsonl"}
    for name, target in (links | {"up": tmp_path, "self": top}).items():
        (top / name).symlink_to(target)
    (away / "back").symlink_to(top)
    loaded = read_paths([top, away])
    assert not loaded.refused
    assert [session.files for session in loaded.sessions] == [["b.jsonl"], list(FAMILY)]
    assert [path.name for path in find_logs(top)] == ["b.jsonl", f"{ONE}.jsonl"]


def test_sub_agents_in_a_linked_folder_join_their_session_once(tmp_path):
    write(tmp_path, FAMILY)
    (tmp_path / ONE).rename(tmp_path / "moved")
    (tmp_path / ONE).symlink_to("moved")
    assert [session.files for session in read_paths([tmp_path]).sessions] == [list(FAMILY)]


def test_what_may_hold_a_log_and_is_not_read_is_named(tmp_path, monkeypatch):
    others = {"odd.json": b'{"colour": 1}', "odd.jsonl": b'{"a": 1}\n{"a": 2}\n', "old.xz": b"\xfd7zXZ\0"}
    note = {f"{ONE}/subagents/agent-a1.meta.json": b'{"agentType": "Explore"}'}
    older = {"older.jsonl.zst": zstd.compress(log(2, TWO, tag="t"))}
    folder = write(tmp_path / "away", FAMILY | CLUTTER | others | note | older)
    (folder / "gone.jsonl").symlink_to("nowhere")
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions/linked").symlink_to(folder)
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        report = store.import_paths([path for path in discover() if path.parent == tmp_path])
    loaded = read_paths([folder])
    assert len(report.added) == len(loaded.sessions) == 2
    for refused in report.refused, loaded.refused:
        assert sorted(str(error).split(": ")[0].rpartition("/")[2] for error in refused) == [
            "gone.jsonl",
            *others,
        ]


@pytest.mark.parametrize("start", [b'{"text": "', b"[\n" + b"0,\n" * 9], ids=["line", "document"])
@pytest.mark.parametrize("packing", ["gz", "zst", "zip", "gz.zip"])
def test_a_huge_record_in_a_small_file_is_refused_before_it_is_held(tmp_path, monkeypatch, start, packing):
    monkeypatch.setattr(limits, "MAX_PACKED_RECORD_BYTES", 2_000_000)
    data = start + (b"0" * 9999 + (b"0" if start.startswith(b"{") else b"\n")) * 2000
    packers = {"gz": gzip.compress, "zst": zstd.compress, "zip": lambda data: zipped({"a.json": data})}
    for step in packing.split("."):
        data = packers[step](data)
    write(tmp_path, {f"a.{packing}": data})
    tracemalloc.start()
    try:
        loaded = read_paths(find_logs(tmp_path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "line 1: one record unpacks to more than the limit of 2 MB" in str(loaded.refused[0])
    assert peak < 10_000_000


def test_a_long_document_that_packs_as_logs_do_is_read(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PACKED_RECORD_BYTES", 1000)
    assert len(prompts(upload(gzip.compress(json.dumps(list(records(30))).encode())))[0]) == 30
