"""Small logs for the store, and ways to look at what it holds."""

import gzip
import json
from itertools import groupby
from pathlib import Path

import msgspec
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, NullPool, create_engine, make_url

from ctxviz.readers import read_uploads
from ctxviz.store.packing import PackedFile


def transcript(
    calls=3,
    session="s1",
    prompt="Fix the parser",
    *,
    day=1,
    project="/app",
    model="claude-sonnet-4-5",
    ids=None,
):
    """Claude Code's. Call n reads a file, and reports 2,000 x (n + 1) prompt tokens and no output."""
    lines, ids = [], ids or session

    def line(role, message):
        number = len(lines)
        place = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None}
        stamp = f"2026-03-{day:02}T{10 + number // 3600}:{number // 60 % 60:02}:{number % 60:02}Z"
        record = {"type": role, "sessionId": session, "cwd": project, "timestamp": stamp}
        lines.append(json.dumps(record | place | {"message": {"role": role} | message}) + "\n")

    line("user", {"content": prompt})
    for n in range(calls):
        read = {"type": "tool_use", "id": f"t{n}", "name": "Read", "input": {"file_path": f"/app/f{n}.py"}}
        usage = {"input_tokens": 2000, "cache_read_input_tokens": 2000 * n, "output_tokens": 0}
        line("assistant", {"id": f"msg_{ids}_{n}", "model": model, "content": [read], "usage": usage})
        line(
            "user", {"content": [{"type": "tool_result", "tool_use_id": f"t{n}", "content": "x = 1\n" * 400}]}
        )
    return "".join(lines).encode()


def chat(*texts):
    """One document, with no usage, model, time or id."""
    roles = ["user", "assistant"] * len(texts)
    return json.dumps([{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]).encode()


def read(data, name="log.jsonl"):
    loaded = read_uploads([(name, data)])
    [session] = loaded.sessions
    return session, loaded.sources[session]


def add(store, data, name="log.jsonl"):
    return store.add(*read(data, name))


def everything_in(session):
    threads = [
        (t.name, t.role, t.spawned_by, t.stated_window, t.calls, t.spans, t.events) for t in session.threads
    ]
    return msgspec.json.encode([session.id, session.project, session.format, threads])


def sql(url, *statements):
    """The rows of the last statement."""
    with create_engine(url, poolclass=NullPool).begin() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None


def read_only(url, monkeypatch):
    """The same store, for someone who may not write to it. File modes would not bind root."""
    if url.startswith("sqlite"):
        monkeypatch.setattr("os.access", lambda *_: False)
        return url
    options = make_url(url).query["options"] + " -cdefault_transaction_read_only=on"
    return make_url(url).update_query_dict({"options": options}).render_as_string(False)


def write_released_store(url, tmp_path, name="format_1.db.gz"):
    """Commits 4fdaef5, b1b7920 and 72d5bc7 wrote formats 1, 2 and 3.

    Each format_N file has a session, its fork, a chat with a model, and a policy.
    """
    file = Path(make_url(url).database) if url.startswith("sqlite") else tmp_path / "released.db"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(gzip.decompress(Path(__file__).with_name(name).read_bytes()))
    if url.startswith("sqlite"):
        return
    source, target = (create_engine(each, poolclass=NullPool) for each in (f"sqlite:///{file}", url))
    with source.connect() as reading, target.begin() as writing:
        config, tables = Config(attributes={"connection": writing}), MetaData()
        config.set_main_option("script_location", "ctxviz.store:migrations")
        command.upgrade(config, reading.exec_driver_sql("SELECT * FROM ctxviz_format").scalar())
        tables.reflect(writing)
        for table in tables.sorted_tables:
            writing.execute(table.delete())
            writing.execute(table.insert(), [row._asdict() for row in reading.execute(table.select())])


def stored_text(url):
    rows = sql(url, "SELECT session, file, data FROM ctxviz_chunks ORDER BY session, file, position")
    files = (b"".join(row.data for row in chunks) for _, chunks in groupby(rows, lambda row: row[:2]))
    return b"".join(PackedFile("", data).open().read() for data in files)
