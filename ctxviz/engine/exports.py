"""Code to paste into an agent, to run it under the policy in policy.toml.

Only code that does what the replay did belongs here. LangChain's own trimming and Anthropic's clearing of
tool results take settings like a stage's, but count tokens otherwise or start from the whole history at each
call, so they are not offered.
"""

from typing import NamedTuple

from ctxviz.engine.policy import Policy
from ctxviz.engine.recall import RECALL_NAME
from ctxviz.engine.stages import AnyStage, Compact, Mask, Shrink, Summarise
from ctxviz.providers.models import is_claude

_SMALLEST_COMPACTION_TRIGGER = 50_000


class Snippet(NamedTuple):
    title: str
    code: str
    extra: str = ""
    """The optional extra of ctxviz that it needs."""


_HOOKS = [
    Snippet(
        "LangChain",
        "agent = create_agent(model, tools, middleware=[ctxviz.LangChainMiddleware({})])",
        "langchain",
    ),
    Snippet("OpenAI Agents SDK", "ctxviz.OpenAIAgentsHook({}).attach(agent)", "openai-agents"),
    Snippet(
        "Pydantic AI",
        "agent = Agent(model, tools=tools, capabilities=[ctxviz.PydanticAICapability({})])",
        "pydantic-ai",
    ),
]


def snippets(policy: Policy, window: int, model: str) -> list[Snippet]:
    """Each way to run that policy with that model."""
    summarises = any(map(_writes_summaries, policy.stages))
    arguments = '"policy.toml"' + ', summarize="model"' * summarises
    found = [Snippet("Your own loop", assembler_code(model, has_recall=policy.recall, summarises=summarises))]
    found += [hook._replace(code=hook.code.format(arguments)) for hook in _HOOKS]
    if is_claude(model) and (code := _compaction_code(policy, window, model)):
        found.append(Snippet("Anthropic's compaction, without ctxviz", code))
    return found


def assembler_code(model: str, *, has_recall: bool = False, summarises: bool = False) -> str:
    if is_claude(model):
        send = "client.messages.create(model=MODEL, max_tokens=4096, **prompt.request)"
        text = '"".join(part.text for part in reply.content if part.type == "text")'
    else:
        send = "client.chat.completions.create(model=MODEL, **prompt.request)"
        text = 'reply.choices[0].message.content or ""'
    recall = f"\ndef {RECALL_NAME}(**arguments):  # Run it as you do your own tools.\n"
    recall += "    return assembler.recall(arguments)\n"
    summary = f"\ndef write_summary(prompt):\n    reply = {send}\n    return {text}\n"
    return (
        "import ctxviz\n\n"
        f"MODEL = {model or 'gpt-4o'!a}\n"
        'assembler = ctxviz.Assembler("policy.toml", model=MODEL)\n'
        f"{recall * has_recall}{summary * summarises}\n"
        "def ask(messages, tools):  # At each step, with the whole history.\n"
        f"    prompt = assembler.step(messages, tools=tools{', ask=write_summary' * summarises})\n"
        f"    reply = {send}\n"
        "    assembler.observe(reply.usage)\n"
        "    return reply\n"
    )


def _writes_summaries(stage: AnyStage) -> bool:
    match stage:
        case Summarise() | Compact() | Mask(older="summarise") | Shrink(to="summary"):
            return True
    return False


def _compaction_code(policy: Policy, window: int, model: str) -> str | None:
    """For a policy that only replaces the whole conversation with a summary, at a size that the API takes."""
    match policy.stages:
        case [Summarise(keep_turns=0, keep_messages=0, keep_first=0, keep_user_tokens=0) as fold]:
            asks_more = (
                fold.trigger_messages or fold.when_full or policy.pin_task or policy.rules or policy.recall
            )
            if not asks_more and (trigger := fold.trigger(window)) >= _SMALLEST_COMPACTION_TRIGGER:
                return (
                    f'TRIGGER = {{"type": "input_tokens", "value": {trigger}}}\n'
                    'EDIT = {"type": "compact_20260112", "trigger": TRIGGER}\n\n'
                    "def ask(messages, tools):  # Add all of each reply's content to the history.\n"
                    "    return client.beta.messages.create(\n"
                    f"        model={model!a}, max_tokens=4096, messages=messages, tools=tools,\n"
                    '        cache_control={"type": "ephemeral"},\n'
                    '        betas=["compact-2026-01-12"], context_management={"edits": [EDIT]},\n'
                    "    )\n"
                )
    return None
