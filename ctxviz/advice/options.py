"""The changes that are worth a replay for one agent, each with its wording and the text to paste."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from ctxviz.advice.agents import AGENTS, Agent, Cap, Lever
from ctxviz.advice.caching import NO_CACHE, SHORT_LIFETIME, BreakExample, BreakKind
from ctxviz.advice.habits import LONG_CONVERSATION
from ctxviz.advice.prefix import Part
from ctxviz.advice.survey import Profile
from ctxviz.advice.trials import Change, Today, trigger_tokens
from ctxviz.analysis.findings.audience import READY_MADE
from ctxviz.analysis.wording import counted, listed, short_tokens
from ctxviz.engine import Policy
from ctxviz.providers.rules import HOUR

_TRIGGERS = [1000 * size for size in (50, 70, 90, 120, 140, 170, 220, 270, 370, 570)]
_POLICY_WINDOWS = [1000 * size for size in (8, 16, 24, 32, 48, 64, 96, 128, 200, 300, 500)]
_CAP_CHARACTERS = (4000, 8000, 16_000, 24_000)
_LEAST_FOR_READS = 8000
"""Below this a cap on every tool cuts most file reads, which the agent would then make again in pieces."""
_NEAR = 0.85
"""Prompts overshoot a threshold, and releases move it, so sizes this close count as the same setting."""
_RECENT_SESSIONS = 5
_FEWEST_CALLS = 100
"""A part that fewer calls went without may just not have been needed yet."""
_SELDOM = 0.1
"""As a share of the sessions that sent a part."""
_LIFETIME_NAMES = {SHORT_LIFETIME: "5m", HOUR: "1h"}
_RENAMED_SERVERS = ("claude_ai_", "plugin_")
"""Claude Code's tool names do not give these servers' own names, which a settings file would need."""
_YOUR_CODE = "Change this in your agent's code."
_RUN_POLICY = """# Once for each conversation:
#   assembler = ctxviz.Assembler("policy.toml", model=MODEL)
# Before each call:
#   messages = assembler.step(history).messages
"""


class Option(NamedTuple):
    """Options with one id are the values of one setting, of which at most one is advised."""

    id: str
    title: str
    why: str
    how: str
    where: str
    change: Change
    is_habit: bool = False
    tokens: int = 0
    """Its place on the curve, if it has one."""
    setting: str = ""


def today_of(agent: str, profiles: Sequence[Profile]) -> Today:
    """`profiles` are in the order of time, here and below."""
    lifetimes = {role: seconds for each in profiles for role, seconds in each.lifetimes.items()}
    if not (known := AGENTS.get(agent)):
        return Today(agent, {}, lifetimes)
    seen: dict[str, float] = {}
    for each in profiles:
        trigger = partial(trigger_tokens, known, window=each.window)
        for model in {"", each.model} & seen.keys():
            if trigger(seen[model]) < _NEAR * each.peak:
                del seen[model]
        if (value := each.compacts_at) is not None:
            is_users_own = trigger(value) < _NEAR * trigger(None)
            seen = {"": value} if is_users_own else seen | {each.model: value}
    return Today(agent, seen, lifetimes)


def options_for(today: Today, profiles: Sequence[Profile], calls: Sequence[int]) -> list[Option]:
    """`calls` has the number that count in each session."""
    unused = _seldom_used(profiles, calls)
    if today.agent not in READY_MADE:
        return [*_policies(profiles), *_own_cache(today, profiles), *_mends(profiles), *_own_prefix(unused)]
    if not (agent := AGENTS.get(today.agent)):
        return list(_habits(today.agent))
    return [
        *_thresholds(agent, today, profiles),
        *_caps(agent.output_cap, "output_cap", "tool", profiles),
        *_caps(agent.mcp_output_cap, "mcp_output_cap", "MCP", profiles),
        *_lifetime(agent.cache_lifetime, today.lifetimes.get("main"), "lifetime", "the"),
        *_lifetime(
            agent.subagent_cache_lifetime, today.lifetimes.get("subagent"), "subagent_lifetime", "sub-agents'"
        ),
        *_tool_search(agent, profiles[-1]),
        *_prefix(agent, unused),
        *_habits(agent.name),
    ]


def longest_session(agent: Agent, today: Today, profiles: Sequence[Profile]) -> tuple[int, Profile]:
    """Today's trigger, in tokens, for the session whose prompt would grow largest; and that session."""
    values = ((today.threshold_for(each.model), each) for each in profiles)
    triggers = ((trigger_tokens(agent, value, each.window), each) for value, each in values)
    return max(triggers, key=lambda pair: min(pair[0], pair[1].peak))


def _where(*levers: Lever) -> str:
    since = max(
        (lever.since for lever in levers),
        key=lambda version: list(map(int, filter(None, version.split(".")))),
    )
    notes = [f"Merge the text below into {levers[0].file}.", *(lever.note for lever in levers)]
    return " ".join(filter(None, [*notes, since and f"The setting is known to work from version {since}."]))


def _thresholds(agent: Agent, today: Today, profiles: Sequence[Profile]) -> Iterator[Option]:
    lever, (now, longest) = agent.compact_at, longest_session(agent, today, profiles)
    growth = (
        f"grew to {short_tokens(longest.peak)}"
        if longest.peak <= now
        else f"is now compacted only at about {short_tokens(now)}"
    )
    smallest_window = min(each.window for each in profiles)
    values = (lever.value_for(tokens, longest.window) for tokens in _TRIGGERS)
    for value in dict.fromkeys(round(value, -4) if value > 1 else value for value in values):
        tokens = trigger_tokens(agent, value, longest.window)
        # Some agents count the room left free, which a model with a smaller window may not have.
        least = _NEAR * min(_TRIGGERS[0], trigger_tokens(agent, None, smallest_window))
        if (
            lever.allows(value)
            and tokens < _NEAR * now
            and trigger_tokens(agent, value, smallest_window) >= least
        ):
            yield Option(
                "compact-earlier",
                f"Compact at about {short_tokens(round(tokens, -3))} tokens",
                f"Every call pays again for the whole conversation, which {growth} tokens.",
                lever.text(value),
                _where(lever),
                Change(compact_at=value),
                tokens=tokens,
                setting=f"{lever.name} = {value}",
            )


def _caps(cap: Cap | None, field: str, kind: str, profiles: Sequence[Profile]) -> Iterator[Option]:
    if cap is None:
        return
    longest = max(each.longest_results[cap.name] for each in profiles[-_RECENT_SESSIONS:])
    least = _LEAST_FOR_READS if "*" in cap.tools else 0
    for characters in (size for size in _CAP_CHARACTERS if size >= least):
        if cap.allows(value := characters // cap.chars_per_unit) and value < _NEAR * longest:
            unit = "characters" if cap.chars_per_unit == 1 else "tokens"
            yield Option(
                f"cap-{kind.lower()}-output",
                f"Cap {kind} output at {value:,} {unit}",
                f"A long result is paid for on every later call. The longest of late had {longest:,} {unit}.",
                cap.text(value),
                _where(cap),
                Change()._replace(**{field: value}),  # type: ignore[arg-type]
            )


def _lifetime(lever: Lever | None, seconds: int | None, field: str, whose: str) -> Iterator[Option]:
    if lever and seconds in _LIFETIME_NAMES:
        other, title, why = _other_lifetime(seconds, whose)
        change = Change()._replace(**{field: other})  # type: ignore[arg-type]
        id = field.replace("lifetime", "cache-lifetime").replace("_", "-")
        yield Option(id, title, why, lever.text(_LIFETIME_NAMES[other]), _where(lever), change)


def _other_lifetime(seconds: int, whose: str) -> tuple[int, str, str]:
    if seconds == HOUR:
        why = "An hour's cache costs more to write, and too few pauses last over five minutes to repay that."
        return SHORT_LIFETIME, f"Keep {whose} cache for five minutes", why
    why = "After a pause of five minutes the whole prompt is written again. That outweighs the dearer writes."
    return HOUR, f"Keep {whose} cache for an hour", why


def _tool_search(agent: Agent, latest: Profile) -> Iterator[Option]:
    if (lever := agent.tool_search) and not latest.searches_tools:
        why = "Every call sends all MCP tools' definitions. With tool search, each waits until it is needed."
        change = Change(searches_tools=True)
        yield Option("tool-search", "Turn tool search on", why, lever.text("true"), _where(lever), change)


def _seldom_used(profiles: Sequence[Profile], calls: Sequence[int]) -> list[Part]:
    """The parts that are still sent: no later session of a project that had one goes without it."""
    sent, used, carried = Counter[Part](), Counter[Part](), Counter[Part]()
    in_project: dict[str, set[Part]] = {}
    gone: set[Part] = set()
    for each, n_calls in zip(profiles, calls, strict=True):
        sent.update(each.shown)
        used.update(each.used)
        carried.update(dict.fromkeys(each.shown, n_calls))
        gone = (gone | in_project.get(each.project, set())) - each.shown
        in_project[each.project] = each.shown
    rare = (part for part in sent if used[part] <= _SELDOM * sent[part] and carried[part] >= _FEWEST_CALLS)
    return sorted(set(rare) - gone)


def _prefix(agent: Agent, unused: Sequence[Part]) -> Iterator[Option]:
    def of_kind(kind: str) -> list[Part]:
        return [part for part in unused if part.kind == kind]

    renamed = [part for part in of_kind("MCP server") if part.name.startswith(_RENAMED_SERVERS)]
    servers = [part for part in of_kind("MCP server") if part not in renamed]
    groups = [(agent.mcp_server_off, servers), (agent.skill_off, of_kind("skill"))]
    if switches := [(lever, parts) for lever, parts in groups if lever and parts]:
        parts = [part for _, some in switches for part in some]
        yield _dropping(
            "unused-prefix", parts, _switched_off(switches), _where(*(lever for lever, _ in switches))
        )
    if renamed:
        yield _dropping(
            "unused-connectors", renamed, "/mcp", f"Type it in {agent.title}, and disable each there."
        )
    if plugins := of_kind("plugin"):
        commands = "\n".join(f"claude plugin disable {shlex.quote(part.name)}" for part in plugins)
        where = "Run it in a shell, or use /plugin. Keep any whose hooks you need, which were not counted."
        yield _dropping("unused-plugins", plugins, commands, where)
    if files := of_kind("instruction file"):
        lever, caution = agent.instruction_file_off, "Read each first: a rule that is obeyed leaves no trace."
        how = _switched_off([(lever, files)]) if lever else "\n".join(part.name for part in files)
        where = _where(lever) if lever else "Shorten or remove these files."
        yield _dropping("unused-instructions", files, how, f"{where} {caution}")


def _dropping(id: str, parts: Sequence[Part], how: str, where: str) -> Option:
    kinds = " and ".join(counted(count, kind) for kind, count in Counter(part.kind for part in parts).items())
    names = [part.name for part in parts]
    # Names are cut short only where the text to paste has them all.
    shown = listed(names) if names[-1] in how else ", ".join(names)
    why = f"Paid for on every call, and used in at most one session in ten: {shown}."
    return Option(id, f"Drop {kinds} from the prefix", why, how, where, Change(without=frozenset(parts)))


def _switched_off(switches: Sequence[tuple[Lever, Sequence[Part]]]) -> str:
    """One text that turns all of them off."""
    texts = [lever.text(part.name) for lever, parts in switches for part in parts]
    if switches[0][0].file.endswith(".toml"):
        return "\n\n".join(texts)
    merged: dict[str, Any] = {}
    for name, entry in (pair for text in texts for pair in json.loads(text).items()):
        merged[name] = (
            merged.get(name, []) + entry if isinstance(entry, list) else merged.get(name, {}) | entry
        )
    return json.dumps(merged, indent=2)


def _habits(agent: str) -> Iterator[Option]:
    yield Option(
        "compact-on-return",
        "Compact when you come back to a long session",
        "After a break the cache is cold, so the whole conversation is paid for in full anyway. "
        "A summary then costs little more, and makes every later call cheaper.",
        READY_MADE[agent].compact.removeprefix("run "),
        f"Do it first when the cache has expired and the context is above {LONG_CONVERSATION:,} tokens.",
        Change(habits=frozenset({"compact-on-return"})),
        is_habit=True,
    )
    yield Option(
        "clear-between-tasks",
        "Start afresh for each new task",
        "Some turns moved to other files and needed nothing from before, yet kept paying for it all.",
        READY_MADE[agent].start_anew.removeprefix("run "),
        "Do it before you ask for something unrelated.",
        Change(habits=frozenset({"clear-between-tasks"})),
        is_habit=True,
    )
    yield Option(
        "keep-one-model",
        "Choose the model before you start",
        "Each model has its own cache, so a switch in mid-session pays for the whole conversation again.",
        "/model",
        "Type it at the start of a session or just after a compaction, and not in between.",
        Change(mended=frozenset({BreakKind("model_changed")})),
        is_habit=True,
    )
    if agent != "pi":  # which has no sub-agents
        yield Option(
            "delegate-exploring",
            "Explore in a sub-agent",
            "Long runs of reading and searching stay in the conversation, and later calls pay for them.",
            "To survey code or documents, start a sub-agent and have it report only what the task needs.",
            f"Add it to {READY_MADE[agent].instruction_file}, or say it in the request.",
            Change(habits=frozenset({"delegate-exploring"})),
            is_habit=True,
        )


def _policies(profiles: Sequence[Profile]) -> Iterator[Option]:
    peak, limit = max(each.peak for each in profiles), min(each.window for each in profiles)
    for window in _POLICY_WINDOWS:
        policy = Policy.preset("smart", window=window)
        if window <= limit and policy.budget(window).limit < 1.5 * peak:
            yield Option(
                "run-policy",
                f"Run the smart policy in a window of {short_tokens(window)} tokens",
                f"Prompts grow to {short_tokens(peak)} tokens. This trims them in batches, least "
                "valuable first. ctxviz tune tries other stages too.",
                _RUN_POLICY + policy.to_toml().strip(),
                "Save the text below as policy.toml, and add the code in its comment to your agent.",
                Change(policy=policy),
                tokens=window,
                setting=f"window = {window}",
            )


def _own_cache(today: Today, profiles: Sequence[Profile]) -> Iterator[Option]:
    seconds, where = today.lifetimes.get("main"), "Add it to each request to Claude, beside the messages."
    if seconds == NO_CACHE:
        examples = _worst_breaks(profiles)
        why = " ".join(
            ["No request asks for the cache.", *(f"{e.explanation} {e.fix}" for e in examples.values())]
        )
        change = Change(lifetime=SHORT_LIFETIME, mended=frozenset(examples))
        yield Option(
            "turn-cache-on", "Turn the cache on", why, '"cache_control": {"type": "ephemeral"}', where, change
        )
    elif seconds in _LIFETIME_NAMES:
        other, title, why = _other_lifetime(seconds, "the")
        how = f'"cache_control": {{"type": "ephemeral", "ttl": "{_LIFETIME_NAMES[other]}"}}'
        yield Option(
            "cache-lifetime",
            title,
            why,
            how,
            "Use it for each cache marker in your requests.",
            Change(lifetime=other),
        )


def _mends(profiles: Sequence[Profile]) -> Iterator[Option]:
    for kind, example in _worst_breaks(profiles).items():
        detail = f"a changing {kind.volatile}" if kind.volatile else "reordered JSON" * kind.is_key_order
        cause = kind.cause.replace("_", " ")
        yield Option(
            "-".join(f"mend {cause} {kind.volatile} {'key order' * kind.is_key_order}".split()),
            f"Stop the cache breaks from {detail} ({cause})"
            if detail
            else f"Stop the cache breaks ({cause})",
            f"One call lost {short_tokens(example.lost_tokens)} tokens. {example.explanation}",
            example.fix,
            _YOUR_CODE,
            Change(mended=frozenset({kind})),
        )


def _worst_breaks(profiles: Sequence[Profile]) -> dict[BreakKind, BreakExample]:
    """Of the kinds that recent sessions still show."""
    recent = [each for profile in profiles[-_RECENT_SESSIONS * 4 :] for each in profile.breaks.items()]
    return dict(sorted(recent, key=lambda pair: pair[1]))


def _own_prefix(unused: Sequence[Part]) -> Iterator[Option]:
    if parts := [part for part in unused if part.kind != "instruction file"]:
        names = "\n".join(part.name for part in parts)
        yield _dropping("unused-prefix", parts, names, "Leave these out of your requests, or defer them.")
