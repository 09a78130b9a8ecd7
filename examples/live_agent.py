"""Your own agent loop under a ctxviz policy, with the real openai and anthropic clients and a local mock.

In LangChain, the OpenAI Agents SDK or Pydantic AI, one line does all this: see docs/live.md.
"""

import json
from typing import Any

import anthropic
import openai
from mock_provider import mock_provider

import ctxviz

POLICY = ctxviz.Policy.preset("batched", window=8000).replace(recall=True)
SYSTEM = "You review Python code."
TASK = {"role": "user", "content": "Read every part of the project."}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def run_tool(assembler: ctxviz.Assembler, name: str, arguments: Any) -> str:
    if name == "recall_context":  # The policy adds this tool, which fetches what it has evicted.
        return assembler.recall(arguments)
    return f"# {arguments['path']}\n" + "total = total + price * quantity\n" * 60


def run_openai(client: openai.OpenAI) -> ctxviz.Prompt:
    assembler = ctxviz.Assembler(POLICY, model="gpt-4o")
    tools = [{"type": "function", "function": {"name": "read_file", "parameters": SCHEMA}}]
    history: list[Any] = [{"role": "system", "content": SYSTEM}, TASK]

    def write_summary(prompt: ctxviz.Prompt) -> str:
        """Called only under a policy that summarises, such as `rolling-summary`."""
        reply = client.chat.completions.create(model="gpt-4o", **prompt.request)
        return reply.choices[0].message.content or ""

    while True:
        prompt = assembler.step(history, tools=tools, ask=write_summary)
        reply = client.chat.completions.create(model="gpt-4o", **prompt.request)
        assembler.observe(reply.usage)
        if not (message := reply.choices[0].message).tool_calls:
            return prompt
        history.append(message)
        for call in message.tool_calls:
            result = run_tool(assembler, call.function.name, json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


def run_anthropic(client: anthropic.Anthropic) -> ctxviz.Prompt:
    assembler = ctxviz.Assembler(POLICY, model="claude-sonnet-5")
    tools = [{"name": "read_file", "input_schema": SCHEMA}]
    history: list[Any] = [TASK]
    while True:
        prompt = assembler.step(history, tools=tools, system=SYSTEM)  # It has its cache markers.
        reply = client.messages.create(model="claude-sonnet-5", max_tokens=1000, **prompt.request)
        assembler.observe(reply.usage)
        calls = [part for part in reply.content if part.type == "tool_use"]
        if not calls:
            return prompt
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": run_tool(assembler, call.name, call.input),
            }
            for call in calls
        ]
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    with mock_provider() as address:
        last_prompts = {
            "openai": run_openai(openai.OpenAI(base_url=f"{address}/v1", api_key="unused")),
            "anthropic": run_anthropic(anthropic.Anthropic(base_url=address, api_key="unused")),
        }
    for name, last in last_prompts.items():
        print(f"{name}: {len(last.messages)} messages, ~{last.tokens} tokens; dropped {len(last.dropped)}")
