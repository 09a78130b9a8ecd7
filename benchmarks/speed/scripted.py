"""A made-up coding agent that never compacts: it reads, edits and tests a project that grows as it works."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

CALLS_A_TURN = 10
MODEL = "claude-sonnet-4-5"
SYLLABLES = "ba co di fu ge ha ji ko lu me no pa ri so tu va".split()  # noqa: SIM905
WORDS = [first + second + third for first in SYLLABLES for second in SYLLABLES for third in "lnrs"]
_COMMON_FIRST = [word for rank, word in enumerate(WORDS, 1) for _ in range(1 + 200 // rank)]


class Exchange(NamedTuple):
    """One call. The last of a turn only answers."""

    asked: str
    said: str
    tool: str = ""
    arguments: dict[str, str] | None = None
    result: str = ""


def prose(chance: Random, words: int) -> str:
    return " ".join(
        " ".join(chance.choices(_COMMON_FIRST, k=10)).capitalize() + "." for _ in range(words // 10)
    )


def exchanges(calls: int, retrieves: bool = False) -> Iterator[Exchange]:
    chance = Random(0)
    for call in range(calls):
        # Mostly recent files, sometimes an old one, and one file all along.
        file = chance.choice(
            [0, chance.randint(0, call // 4), *[max(0, call // 4 - chance.randrange(5))] * 6]
        )
        asked = "" if call % CALLS_A_TURN else f"Change {_name(file, 0)}. {prose(chance, 40)}"
        said = f"Next is {_name(file, call % 20)}. {prose(chance, 20)}"
        if (call + 1) % CALLS_A_TURN == 0:
            yield Exchange(asked, said)
        elif asked and retrieves:
            yield Exchange(asked, said, "search_docs", {"query": prose(chance, 10)}, prose(chance, 200))
        else:
            yield Exchange(asked, said, *_action(chance, file))


def _name(file: int, line: int) -> str:
    return f"{WORDS[file % len(WORDS)]}_{WORDS[line]}_{file}"


def _action(chance: Random, file: int) -> tuple[str, dict[str, str], str]:
    path, draw = f"/app/src/module_{file}.py", chance.random()
    if draw < 0.45:
        lines = range(chance.choice([10, 20, 20, 30, 120]))
        text = "\n".join(f"def {_name(file, n)}(value):  # {prose(chance, 10)}" for n in lines)
        return "Read", {"file_path": path}, text
    if draw < 0.7:
        edit = {"file_path": path, "old_string": _name(file, 3), "new_string": prose(chance, 30)}
        return "Edit", edit, f"Updated {path}."
    text = "\n".join(f"test_{_name(file, n)} passed in {chance.random():.3f}s" for n in range(20))
    return "Bash", {"command": f"pytest tests/test_module_{file}.py"}, text


def chat_messages(calls: int) -> list[dict[str, Any]]:
    """As OpenAI Chat messages."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": prose(Random(1), 500)}]
    for number, exchange in enumerate(exchanges(calls)):
        if exchange.asked:
            messages.append({"role": "user", "content": exchange.asked})
        messages.append({"role": "assistant", "content": exchange.said})
        if exchange.tool:
            function = {"name": exchange.tool, "arguments": json.dumps(exchange.arguments)}
            messages[-1]["tool_calls"] = [{"id": f"t{number}", "type": "function", "function": function}]
            messages.append({"role": "tool", "tool_call_id": f"t{number}", "content": exchange.result})
    return messages


def _transcript(calls: int, retrieves: bool, session: str) -> Iterator[dict[str, Any]]:
    cached, prompt = 0, 3000
    for number, (asked, said, tool, arguments, result) in enumerate(exchanges(calls, retrieves)):
        if asked:
            yield {"role": "user", "content": asked}
        prompt += len(asked) // 3
        content: list[dict[str, Any]] = [{"type": "text", "text": said}]
        if tool:
            content.append({"type": "tool_use", "id": f"t{number}", "name": tool, "input": arguments})
        usage = {
            "input_tokens": 0,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": prompt - cached,
            "output_tokens": len(json.dumps(content)) // 3,
        }
        id = f"msg_{session}_{number}"
        yield {"role": "assistant", "id": id, "model": MODEL, "content": content, "usage": usage}
        if tool:
            answer = {"type": "tool_result", "tool_use_id": f"t{number}", "content": result}
            yield {"role": "user", "content": [answer]}
        cached, prompt = prompt, prompt + usage["output_tokens"] + len(result) // 3


def write_thread(calls: int, path: Path, retrieves: bool = False, number: int = 0) -> None:
    """As a Claude Code log. With `retrieves`, each turn starts by fetching a document."""
    start, session = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(hours=number), f"long{number}"
    with path.open("w") as file:
        for line, message in enumerate(_transcript(calls, retrieves, session)):
            place = {"uuid": f"u{line}", "parentUuid": f"u{line - 1}" if line else None}
            time = (start + timedelta(seconds=5 * line)).isoformat()
            record = {"type": message["role"], "sessionId": session, "cwd": "/app", "timestamp": time}
            print(json.dumps(record | place | {"message": message}), file=file)
