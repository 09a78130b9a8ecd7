"""A live summary takes the request that a replay charges for it."""

import json

import pytest

from ctxviz import Assembler, CtxvizError, Policy, stages
from tests.live.test_feedback import talk

COMPACTING = Policy(window=4000, stages=[stages.Compact(summary_tokens=100, keep_user_tokens=600)])


def until_summary(ask, *, restores=False):
    """The assembler, the prompt before its first summary, and the turns by then."""
    assembler, before = Assembler(COMPACTING, "gpt-4o"), None
    for turns in range(1, 20):
        prompt = assembler.step(talk(turns), now=turns, ask=ask)
        if prompt.dropped:
            return assembler, before, turns
        before = prompt
        if restores:
            assembler = Assembler.restore(json.loads(json.dumps(assembler.state())))
    raise AssertionError


def test_a_text_that_fits_the_window_takes_one_request():
    texts = []
    policy = Policy(window=200_000, stages=[stages.Summarise(keep_turns=1)])
    Assembler(policy, "gpt-4o", summarize=lambda text: texts.append(text) or "Gist.").step(talk(100))
    assert len(texts) == 1 and len(texts[0]) > 150_000


@pytest.mark.parametrize("restores", [False, True])
def test_a_compaction_continues_the_last_prompt_and_names_its_length(restores):
    asked = []
    _, before, _ = until_summary(lambda prompt: asked.append(prompt) or "Gist.", restores=restores)
    [[*history, instruction]] = [prompt.messages for prompt in asked]
    assert history == before.messages and "about 100 tokens" in instruction["content"]


def test_a_summary_of_a_whole_prompt_is_written_again_when_text_that_stayed_is_removed():
    def ask(prompt):
        return "They asked the last question." if "PIN" not in str(prompt.messages) else "The PIN is 4711."

    def talk_with_pin(turns):
        return [{"role": "user", "content": "My PIN is 4711."}, *talk(turns)]

    assembler = Assembler(COMPACTING, "gpt-4o")
    for turns in range(1, 10):
        prompt = assembler.step(talk_with_pin(turns), now=turns, ask=ask)
    assert "The PIN is 4711." in str(prompt.messages)
    prompt = assembler.step([{"role": "user", "content": "Hello."}, *talk(10)], now=10, ask=ask)
    assert "4711" not in str(prompt.messages) + json.dumps(assembler.state())


def test_ask_must_return_text():
    with pytest.raises(CtxvizError, match="ask must return a string, not NoneType"):
        until_summary(lambda _: None)
