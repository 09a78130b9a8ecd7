"""An `Assembler` as its conversation grows."""

import gc
import json
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean
from typing import Any

from langchain_core.messages import convert_to_messages

from benchmarks.speed.inputs import TIGHT_WINDOW, Inputs
from benchmarks.speed.measuring import apart, cold, timed
from benchmarks.speed.scripted import CALLS_A_TURN, chat_messages
from benchmarks.speed.table import Measure, Row, growths
from ctxviz import Assembler, CallLog, Policy
from ctxviz.live.hook import Hook
from ctxviz.live.prompt import Prompt

MODEL = "gpt-4o"
USUAL_MESSAGES, STEPS_TIMED = 100, 20


def conversation(length: int) -> tuple[list[dict[str, Any]], list[int]]:
    """About `length` messages, and how many of them the agent passes at each call."""
    messages = chat_messages(length // 2)
    return messages, [index for index, message in enumerate(messages) if message["role"] == "assistant"]


def mean_step(assembler: Assembler, length: int) -> Measure:
    """The last steps of a conversation, reached a turn at a time. A mean counts the steps that trim."""
    messages, ends = conversation(length)
    for end in ends[-STEPS_TIMED - 1 :: -CALLS_A_TURN][::-1]:
        assembler.step(messages[:end], now=0)
    gc.collect()
    steps = [timed(partial(assembler.step, messages[:end], now=0)) for end in ends[-STEPS_TIMED:]]
    return Measure(fmean(step.seconds for step in steps))


def _run(policy: Policy, length: int) -> tuple[dict[str, Measure], str]:
    assembler = Assembler(policy, MODEL)
    step = mean_step(assembler, length)
    saving = cold(lambda: json.dumps(assembler.state()))
    return {"One step": step, "Saving the state": saving}, json.dumps(assembler.state())


def _measure(preset: str, length: int) -> dict[str, Measure]:
    """It is restored in a process that has its imports and vocabulary, and has not seen the conversation."""
    policy = Policy.preset(preset, window=TIGHT_WINDOW)
    first = Assembler(policy, MODEL)
    first.step([{"role": "user", "content": "Warm up."}])
    Assembler.restore(first.state())
    measures, saved = apart(partial(_run, policy, length))
    return measures | {"Restoring it": cold(lambda: Assembler.restore(json.loads(saved)))}


def _each_call(inputs: Inputs, length: int) -> dict[str, Measure]:
    """Both go over the whole history at every call. The first call, which takes it in, is left out."""
    messages, ends = conversation(length)
    objects, hook = convert_to_messages(messages), Hook(Policy.preset("batched", window=TIGHT_WINDOW))

    def hooked(end: int) -> None:
        call = hook._open(MODEL, Prompt(objects[:end], dialect="langchain"))
        call.assemble(str)
        call.answered([objects[end]], None, None)

    def mean(work: Callable[[int], object]) -> Measure:
        return Measure(fmean([timed(partial(work, end)).seconds for end in ends[-STEPS_TIMED:]][1:]))

    with CallLog(inputs.scratch / f"calls-{length}.jsonl") as log:
        logged = mean(lambda end: log.write({"messages": messages[:end]}, {}))
    return {"Logging a call": logged, "A hook's call, on LangChain's messages": mean(hooked)}


def rows(inputs: Inputs) -> Iterator[Row]:
    by_length = {n: apart(partial(_each_call, inputs, USUAL_MESSAGES * n)) for n in inputs.scales}
    yield from growths(f"from {USUAL_MESSAGES} messages", by_length)
    for preset in ("batched", "smart", "rolling-summary"):
        by_scale = {n: apart(partial(_measure, preset, USUAL_MESSAGES * n)) for n in inputs.scales}
        yield from growths(f"`{preset}`, from {USUAL_MESSAGES} messages", by_scale)
