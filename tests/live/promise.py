"""A scripted agent with the real SDKs and the strict provider, and what a replay promises for it.

`python -m tests.live.promise FIRST_SEED N_SEEDS [ROUTE...]` prints the gaps that docs/live.md gives.
"""

import json
import random
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

import httpx

import ctxviz
from ctxviz import Assembler, CallLog, Policy, stages
from ctxviz.analysis.promise import promise_of
from ctxviz.dialects.shapes import as_plain
from ctxviz.engine.presets import PRESETS
from ctxviz.live.proxy import serving
from ctxviz.live.recorder import Recorder
from ctxviz.tune import tune
from ctxviz.tune.tuner import TRIALS
from tests.live.frameworks import LangChain, OpenAIAgents, PydanticAI
from tests.provider import MODELS, Provider, Reply

START, PAUSE, CALLS_A_TURN = 1_798_000_000, 20, 6
WORDS = re.findall(
    r"\w+", "the ledger holds each refund until its invoice is paid and then total price order"
)
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
MARKER = {"type": "ephemeral"}
APIS = {
    "claude-sonnet-4-6": "messages",
    "claude-fable-5-1": "messages",
    "gpt-5.2": "chat",
    "gpt-5.6-sol": "responses",
}
HOOKS = {"langchain": LangChain, "openai-agents": OpenAIAgents, "pydantic-ai": PydanticAI}
ROUTES = {"assembler": list(APIS), "record": list(APIS)} | {
    name: [each.model] for name, each in HOOKS.items()
}
"""Each way to run a policy, and the models that it is tried with."""


class Setup(NamedTuple):
    route: str
    model: str
    seed: int
    calls: int = 60
    window: int = 32_000
    has_clock: bool = False
    """The system text states the time."""


class Gaps(NamedTuple):
    """By how much the bill passes the promise, as a share of it."""

    foretold: float
    """The promise is a replay of the run without a policy."""
    logged: float
    """The promise is the one in the report of the policy's own log."""


def prose(rng, n_words):
    return " ".join(rng.choice(WORDS) + "." * (rng.random() < 0.1) for _ in range(n_words))


def read_file(path: str) -> str:
    """Read a file."""
    rng = random.Random(path)
    lines = (
        f"{rng.choice(WORDS)}_{rng.randrange(999)} = {prose(rng, 6)}" for _ in range(rng.randrange(10, 70))
    )
    return "\n".join(lines)


def replies_of(setup):
    """Reads files, at times two at once, and answers the user at the end of each turn."""
    rng, replies = random.Random(setup.seed), []
    for number in range(1, setup.calls + 1):
        paths = [f"src/part_{setup.seed}_{number}_{n}.py" for n in range(rng.choice((1, 1, 2)))]
        calls = [("read_file", {"path": path}) for path in paths if number % CALLS_A_TURN]
        thinking = rng.randrange(40, 200) * (APIS[setup.model] != "chat" or setup.route in HOOKS)
        replies.append(Reply(prose(rng, 25 if calls else 120), calls, thinking))
    return replies


class Agent:
    """Runs its script by one route. With Claude it caches as usual on odd seeds, and not at all on even."""

    def __init__(self, provider, setup, folder):
        self.provider, self.setup, self.api = provider, setup, APIS[setup.model]
        self.logs = (Path(folder) / f"{setup.route}-{setup.model}-{setup.seed}-{n}.jsonl" for n in count())
        self.caches = self.api == "messages" and setup.seed % 2
        self.own_markers = {"cache_control": MARKER} if self.caches else {}
        rng = random.Random(setup.seed)
        self.rules = prose(rng, 1300)
        self.questions = [prose(rng, 30 if turn else 80) for turn in range(setup.calls // CALLS_A_TURN + 1)]
        self.client = provider.anthropic() if self.api == "messages" else provider.openai()
        self.recording = self.run(None)

    def script(self):
        """The provider's. Asked for a summary, it keeps to the length that the request names."""
        replies, rng = iter(replies_of(self.setup)), random.Random(self.setup.seed)

        def reply(body):
            last = json.dumps(body.get("messages", body.get("input"))[-1])
            if not (asked := re.search(r"above in about (\d+) tokens", last)):
                return next(replies)
            return Reply(prose(rng, round(int(asked[1]) / MODELS[self.setup.model].tokens_per_piece / 1.1)))

        return reply

    def run(self, policy):
        """Returns the session in its log."""
        self.provider.reset(self.script())
        with CallLog(next(self.logs), policy) as log, ExitStack() as stack:
            if self.setup.route in HOOKS:
                self.in_framework(policy, log)
            elif self.setup.route == "record":
                target = {"url": httpx.URL(str(self.client.base_url))}
                urls = stack.enter_context(serving(target, Recorder(log, policy, sys.exit), sys.exit))
                self.loop(self.client.with_options(base_url=urls["url"]), None, None)
            else:
                self.loop(self.client, policy and Assembler(policy, self.setup.model), log)
        return ctxviz.load(log.path)

    def gaps(self, policy):
        """A script makes no recoveries, and the proxy asks no model for its summaries."""
        replay = ctxviz.replay(self.recording, policy)
        promise = replay.totals.modelled_cost_usd - replay.totals.recovery_cost_usd
        promise -= replay.threads[0].cost.extra.sum() * (self.setup.route == "record")
        session = self.last_run = self.run(policy)
        assert len(session.threads) == 1 and not self.provider.refusals
        return Gaps(
            self.provider.bill / promise - 1, promise_of(ctxviz.replay(session, "recorded").threads).gap
        )

    def gap_with_plain_summarize(self):
        """Of `claude-code`, if each summary is asked for in a new request, which reads no cache."""
        replay = ctxviz.replay(
            self.recording, policy := Policy.preset("claude-code", window=self.setup.window)
        )
        length = (
            f"Summarise the above in about {replay.threads[0].timeline.extra_calls[0].output_tokens} tokens."
        )
        field = "input" if self.api == "responses" else "messages"

        def summarize(text):
            return getattr(self, self.api)(
                self.client, {field: [{"role": "user", "content": text + length}]}
            )[1]

        self.provider.reset(self.script())
        self.loop(self.client, Assembler(policy, self.setup.model, summarize=summarize), None, asks=False)
        return self.provider.bill / (replay.totals.modelled_cost_usd - replay.totals.recovery_cost_usd) - 1

    def in_framework(self, policy, log):
        framework = HOOKS[self.setup.route]
        options = {"system": self.rules, "tool": read_file, "caches": self.caches}
        agent, history = framework(self.provider, policy, options, log=log, summarize="model"), []
        for question in self.questions[:-1]:
            history = agent.run(question, history)

    def loop(self, client, assembler, log, asks=True):
        questions = ({"role": "user", "content": text} for text in self.questions)
        history = [next(questions)]

        def ask(prompt):
            return getattr(self, self.api)(client, prompt.request)[1]

        for number in range(self.setup.calls):
            self.provider.now = now = START + PAUSE * number
            clock = f"It is {datetime.fromtimestamp(now, UTC).isoformat()}. " * self.setup.has_clock
            messages, beside = self.opening(clock + self.rules, history)
            sent = asked = self.plain_request(messages, beside) | self.own_markers
            if assembler:
                sent = asked | assembler.step(messages, now=now, ask=ask if asks else None, **beside).request
            reply, _, said, results = getattr(self, self.api)(client, sent)
            if assembler:
                assembler.observe(reply.usage)
            if log:
                named = {"model": self.setup.model}
                log.write(asked | named, reply, sent=assembler and sent | named, started=now)
            history += as_plain(said) + (results or [next(questions)])

    def opening(self, system, history):
        function = {"name": "read_file", "description": "Read a file."}
        match self.api:
            case "messages":
                return history, {"system": system, "tools": [function | {"input_schema": SCHEMA}]}
            case "responses":
                tools = [{"type": "function", "parameters": SCHEMA} | function]
                return history, {"system": system, "tools": tools}
        tools = [{"type": "function", "function": function | {"parameters": SCHEMA}}]
        return [{"role": "system", "content": system}, *history], {"tools": tools}

    def plain_request(self, messages, beside):
        if self.api == "responses":
            return {"input": messages, "instructions": beside["system"], "tools": beside["tools"]}
        if self.caches:
            system = [{"type": "text", "text": beside["system"], "cache_control": MARKER}]
            return {"messages": messages} | beside | {"system": system}
        return {"messages": messages} | beside

    # Each gives the reply, its text, its messages and the results of its calls.
    # As `extra_body`, a request is spared the SDKs' slow walk through its types.

    def messages(self, client, request):
        reply = client.messages.create(
            model=self.setup.model, max_tokens=9999, messages=[], extra_body=request
        )
        calls = [part for part in reply.content if part.type == "tool_use"]
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": read_file(**c.input)} for c in calls
        ]
        text = "".join(part.text for part in reply.content if part.type == "text")
        said = [{"role": "assistant", "content": reply.content}]
        return reply, text, said, [{"role": "user", "content": results}] * bool(calls)

    def chat(self, client, request):
        reply = client.chat.completions.create(model=self.setup.model, messages=[], extra_body=request)
        message = reply.choices[0].message
        results = [
            {"role": "tool", "tool_call_id": c.id, "content": read_file(**json.loads(c.function.arguments))}
            for c in message.tool_calls or ()
        ]
        return reply, message.content, [message], results

    def responses(self, client, request):
        reply = client.responses.create(model=self.setup.model, extra_body=request)
        results = [
            {
                "type": "function_call_output",
                "call_id": c.call_id,
                "output": read_file(**json.loads(c.arguments)),
            }
            for c in reply.output
            if c.type == "function_call"
        ]
        return reply, reply.output_text, reply.output, results

    def presets(self, names):
        return {name: Policy.preset(name, window=self.setup.window) for name in names}

    def policies(self, trials=TRIALS):
        """By name: every preset, the stages with a closing message, and the tuner's winner."""
        window = self.setup.window
        found = self.presets(name for name in PRESETS if name != "recorded")
        # These trim nothing, or only at sizes of their own.
        for name in ("keep-all", "mask-observations", "anthropic-clear-tools"):
            found[name] = Policy.preset(name, window=200_000)
        # It keeps 20 messages, however large.
        found["langchain-summarize"] = Policy.preset("langchain-summarize", window=max(window, 24_000))
        rival = found["batched"]
        found["sandwich"] = rival.with_stage(stages.Sandwich())
        found["stable-prefix"] = rival.with_stage(stages.StablePrefix())
        # Against `batched`, since so short a run is cheapest as recorded.
        winner = tune(self.recording, base=rival, beat=rival, trials=trials).winner
        return found | ({"winner": winner.policy} if winner else {})


def print_gaps(seeds, routes):
    """A line for each run as it ends, then the range of both gaps by route and by policy."""
    groups = defaultdict(list)
    with Provider() as provider, tempfile.TemporaryDirectory() as folder:
        for setup in (Setup(r, model, seed) for seed in seeds for r in routes for model in ROUTES[r]):
            agent = Agent(provider, setup, folder)
            for name, policy in agent.policies().items():
                gaps = agent.gaps(policy)
                print(*setup[:3], name, *(f"{100 * gap:+.1f}" for gap in gaps), flush=True)
                for group in (setup.route, name):
                    groups[group].append(gaps)
            if setup.route == "assembler":
                print(
                    *setup[:3], f"plain-summarize {100 * agent.gap_with_plain_summarize():+.1f}", flush=True
                )
    for group, runs in groups.items():
        cells = (
            f"{100 * min(each):+.1f} to {100 * max(each):+.1f} | {sum(abs(gap) > 0.05 for gap in each)}"
            for each in zip(*runs, strict=True)
        )
        print(f"| {group} | {len(runs)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    first, n_seeds = map(int, sys.argv[1:3])
    print_gaps(range(first, first + n_seeds), sys.argv[3:] or list(ROUTES))
