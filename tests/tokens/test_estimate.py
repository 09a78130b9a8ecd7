import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxviz.model import Block, Kind
from ctxviz.tokens import arrival_sizes, count_text, estimate_blocks

MODELS = ["gpt-4o", "gpt-4", "gpt-5", "claude-sonnet-4-5", "claude-opus-4-7", "claude-opus-5", "gemini-3-pro"]
PROSE = "The quick brown fox jumps over the lazy dog near the river bank. " * 20


def request_size(blocks, model, is_first_call=True):
    return sum(arrival_sizes(blocks, model, is_first_call=is_first_call))


def test_openai_text_is_exact():
    assert count_text("hello world", "gpt-4o") == 2
    assert request_size([Block(Kind.USER, "hello")], "gpt-4o") == 8
    assert request_size([Block(Kind.USER, "hello")], "gpt-4o", is_first_call=False) == 5


def test_claudes_newer_tokenizer_gives_about_a_third_more():
    assert 1.2 < count_text(PROSE, "claude-opus-5") / count_text(PROSE, "claude-sonnet-4-5") < 1.5


def test_claudes_hidden_tool_prompt_is_paid_once():
    tools = [Block(Kind.TOOL_DEFINITION, f'{{"name":"{name}"}}', "system") for name in "ab"]
    overhead = request_size(tools, "claude-sonnet-4-5") - sum(estimate_blocks(tools, "claude-sonnet-4-5"))
    assert overhead == pytest.approx(496, abs=10)


def test_a_deferred_tool_costs_next_to_nothing():
    tool = Block(
        Kind.TOOL_DEFINITION, f'{{"name":"a","description":"{PROSE}","defer_loading":true}}', name="a"
    )
    assert estimate_blocks([tool], "claude-opus-5")[0] < 5


def test_stated_sizes_and_pixels_win_over_text():
    blocks = [Block(Kind.UNLOGGED, stated_tokens=900), Block(Kind.IMAGE, opaque="x", pixels=(200, 200))]
    assert estimate_blocks(blocks, "claude-opus-5") == [900, 64]


@pytest.mark.parametrize("model", ["gpt-4o", "claude-opus-5"])
@pytest.mark.parametrize("text", ["<|endoftext|>", " " * 1_000_000, '{"a":"cut \ud83d"}'], ids=range(3))
def test_awkward_text(model, text):
    blocks = [Block(kind, text) for kind in (Kind.USER, Kind.TOOL_CALL, Kind.TOOL_DEFINITION)]
    assert min(estimate_blocks(blocks, model)) > 1


blocks = st.builds(
    Block,
    kind=st.sampled_from(Kind),
    text=st.text(st.characters(exclude_categories=())) | st.sampled_from(['{"a":1}', "x " * 70_000]),
    name=st.sampled_from(["", "read"]),
    tool_id=st.sampled_from(["", "1"]),
)


@given(st.lists(blocks, max_size=6), st.sampled_from(MODELS))
def test_a_size_does_not_depend_on_the_batch(batch, model):
    assert estimate_blocks(batch, model) == [estimate_blocks([block], model)[0] for block in batch]


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-5"])
def test_korean_costs_claude_clearly_more_than_it_costs_gpt(model):
    korean = "회의가 끝나면 자료를 정리해서 팀원들에게 보내 주시기 바랍니다."
    assert count_text(korean, model) > 1.3 * count_text(korean, "gpt-4o")


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
def test_many_batches_keep_their_order(model):
    blocks = [Block(Kind.USER, "word " * (number % 97)) for number in range(1500)]
    assert estimate_blocks(blocks, model) == [estimate_blocks([block], model)[0] for block in blocks]
