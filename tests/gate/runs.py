"""Captured runs of a small agent, whose usage follows from its prompts."""

import json

RULES = "\n".join(f"Rule {number}: answer briefly, and check the order first." for number in range(200))
KEY = "sk-ant-api03-" + "Zq7" * 30


def calls(task="Refund order 7.", system=RULES, *, n=6, output=50, is_cached=True, model="gpt-4o"):
    """`system` may be a function of the call's number, and then nothing is read from the cache."""
    history, previous = [{"role": "user", "content": task}], 0
    for number in range(n):
        text = system(number) if callable(system) else system
        reply = {"role": "assistant", "content": f"Step {number}."}
        prompt = len(text) // 4 + 10 * len(history)
        read = previous // 128 * 128 if is_cached and not callable(system) else 0
        usage = {"prompt_tokens": prompt, "completion_tokens": output}
        yield {
            "request": {"model": model, "messages": [{"role": "system", "content": text}, *history]},
            "response": {
                "choices": [{"message": reply}],
                "usage": usage | {"prompt_tokens_details": {"cached_tokens": read}},
            },
        }
        history, previous = [*history, reply, {"role": "user", "content": f"Go on with {number}."}], prompt


def write(path, records=None, *, line_3=None, **settings):
    lines = list(map(json.dumps, records or calls(**settings)))
    if line_3:
        lines.insert(2, line_3)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def with_clock(number):
    return f"Now: 2026-03-02T09:00:{number:02}Z. api_key={KEY}\n{RULES}"
