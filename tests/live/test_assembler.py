import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from langchain_core.messages import convert_to_messages, trim_messages

from ctxviz import Assembler, ContextOverflowError, CtxvizError, Policy, stages
from ctxviz.engine.summaries import SMALLEST_CHUNK
from tests.live import conversations as made


def user(text, **fields):
    return {"role": "user", "content": text, **fields}


def with_result(text):
    call = {"id": "c1", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}
    return [
        user("Look it up."),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": text, "trace": "kept"},
    ]


@pytest.mark.parametrize("seed", range(8))
def test_langchain_trim_keeps_what_trim_messages_keeps(seed):
    messages = made.chat(seed, turns=25)
    policy = Policy.preset("langchain-trim", window=6000)
    assembler = Assembler(policy, "gpt-4o")
    sizes = Counter()
    for span in made.session_of(messages).threads[0].spans:
        sizes[span.message] += span.tokens
    converted = convert_to_messages(
        [{**m, "content": m["content"] or "", "id": str(n)} for n, m in enumerate(messages)]
    )
    for history in made.histories(messages):
        prompt = assembler.step(history)
        theirs = trim_messages(
            converted[: len(history)],
            max_tokens=policy.budget(0).limit,
            token_counter=lambda some: sum(sizes[int(message.id)] for message in some),
            strategy="last",
            include_system=True,
            start_on=("human", "ai"),
        )
        assert prompt.messages == [messages[int(message.id)] for message in theirs]
    assert len(prompt.messages) < len(history)


def test_a_summariser_reads_only_the_newest_text_within_max_input():
    read, messages = [], made.chat(0, turns=25)
    for limit in (0, 300):
        policy = Policy(window=100_000, stages=[stages.Summarise(keep_turns=1, max_input=limit)])
        Assembler(policy, "gpt-4o", summarize=lambda text: read.append(text) or "Gist.").step(messages)
    assert 300 < len(read[-1]) < 3000 < len(read[0])
    assert read[-2].endswith(read[-1][-200:])


def tool_loop(n_calls, words):
    """A task, and calls whose replies have `words` words each. Yields the history at each call."""
    messages = [user("Mend the ledger.")]
    for number in range(n_calls):
        _, reply, result = with_result(f"result {number} " * 20)
        messages += [reply | {"content": "word " * words}, result]
        yield messages


def prompts_under(preset, window, histories):
    assembler = Assembler(Policy.preset(preset, window=window), "gpt-4o", summarize=lambda _: "gist")
    return [assembler.step(history) for history in histories]


@pytest.mark.parametrize(
    ("preset", "most", "kept"), [("openhands-condenser", 78, 40), ("mask-observations", 106, 22)]
)
def test_a_framework_that_counts_messages_folds_when_its_source_does(preset, most, kept):
    lengths = [len(prompt.messages) for prompt in prompts_under(preset, 10**6, tool_loop(150, 5))]
    assert max(lengths) == most
    assert {after for before, after in pairwise(lengths) if after < before} == {kept}


def test_openhands_halves_a_full_window():
    sizes = [prompt.tokens for prompt in prompts_under("openhands-condenser", 20_000, tool_loop(40, 1000))]
    after_folds = [after for before, after in pairwise(sizes) if after < before]
    assert max(sizes) > 17_500
    assert after_folds
    assert all(8000 < size < 12_000 for size in after_folds)


def test_anthropic_compacts_what_clearing_cannot_hold():
    sizes = [prompt.tokens for prompt in prompts_under("anthropic-clear-tools", 10**6, tool_loop(40, 5000))]
    assert 140_000 < max(sizes) <= 150_000


def test_it_says_what_it_dropped_and_passes_unknown_fields():
    assembler = Assembler(Policy(window=9000, stages=[stages.Mask(keep=0)]), "gpt-4o")
    history = with_result("word " * 200)
    assert assembler.step(history).messages == history
    prompt = assembler.step([*history, {"role": "assistant", "content": "Done."}, user("Thanks.", lang="en")])
    assert prompt.messages[2] == {**history[2], "content": "[result removed to save context]"}
    assert prompt.messages[-1]["lang"] == "en"
    assert [(d.message, d.name, d.reason, d.step) for d in prompt.dropped] == [(2, "fetch", "old_result", 1)]


def test_a_prompt_that_cannot_fit_is_an_error_and_the_next_one_works():
    assembler = Assembler(Policy.preset("fifo", window=500), "gpt-4o")
    history = [user("word " * 900)]
    with pytest.raises(ContextOverflowError, match="window of 500"):
        assembler.step(history)
    assert assembler.step([*history, user("Shorter.")]).messages == [user("Shorter.")]


def test_summarize_is_called_once_per_fold_and_not_on_restore():
    seen = []

    def summarize(text):
        seen.append(text)
        return f"summary {len(seen)}"

    assembler = Assembler(Policy(window=90_000, stages=[stages.Summarise(keep_turns=2)]), summarize=summarize)
    histories = made.histories(made.chat(1, turns=5))
    for history in histories:
        prompt = assembler.step(history)
    assert len(seen) == 3 < len(histories)
    assert seen[2].startswith("summary 2")
    assert user("<summary>\nsummary 3\n</summary>") in prompt.messages
    assert (
        Assembler.restore(assembler.state(), summarize=summarize).step(histories[-1]).messages
        == prompt.messages
    )
    assert len(seen) == 3


def test_a_failing_summariser_leaves_the_assembler_usable():
    answers = [TimeoutError(), "the gist"]

    def summarize(text):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    assembler = Assembler(Policy(window=9000, stages=[stages.Shrink(100, "summary")]), summarize=summarize)
    with pytest.raises(TimeoutError):
        assembler.step(with_result("word " * 900))
    assert assembler.step(with_result("word " * 900)).messages[2]["content"] == "the gist"


def test_a_very_large_result_is_summarised_in_chunks_then_merged():
    lengths = []
    policy = Policy(window=9000, stages=[stages.Shrink(100, "summary")])
    assembler = Assembler(policy, summarize=lambda text: lengths.append(len(text)) or "part")
    assembler.step(with_result("word " * (SMALLEST_CHUNK // 2)))
    assert len(lengths) == 4
    assert max(lengths) == SMALLEST_CHUNK


def test_the_built_in_summary_keeps_the_facts():
    text = (
        "Nothing here at all.\n" * 300
        + "The fault is in billing/tax_rules.py near order 884213.\n"
        + "So on.\n" * 300
    )
    prompt = Assembler(Policy(window=9000, stages=[stages.Shrink(60, "summary")])).step(with_result(text))
    assert "billing/tax_rules.py" in prompt.messages[2]["content"]


def test_memories_and_documents_are_chosen_for_the_request():
    assembler = Assembler(Policy.preset("retrieval", window=9000), "gpt-4o")
    documents = [{"text": "Refunds take five days.", "name": "refunds.md"}, "Parcels ship on Mondays."]
    prompt = assembler.step(
        [user("When are refunds paid?")], memories=["Wants refunds in euros."], documents=documents
    )
    assert [message["content"] for message in prompt.messages] == [
        "<memory>\nWants refunds in euros.\n</memory>",
        '<document source="refunds.md">\nRefunds take five days.\n</document>',
        "When are refunds paid?",
    ]
    assert [(each.kind, each.reason) for each in prompt.dropped] == [("document", "not_relevant")]


def test_an_edited_history_and_a_changing_system_prompt_are_followed():
    assembler = Assembler(Policy(window=9000, stages=[stages.StablePrefix()]), "claude-sonnet-4-5")
    history = [user("First.")]
    assembler.step(history, system="Time: 2026-01-01T10:00:00Z")
    history[0]["content"] = "Edited."
    prompt = assembler.step(history, system="Time: 2026-01-01T10:05:00Z")
    assert prompt.system == "Time: {timestamp_1}"
    assert prompt.messages[0] == user("Edited.")
    assert "10:05:00Z" in prompt.messages[1]["content"]


@pytest.mark.parametrize("messages", [[], ["hello"], [{"text": "hello"}], [user(object())]])
def test_bad_messages_get_a_clear_error(messages):
    with pytest.raises(CtxvizError):
        Assembler(Policy(), "gpt-4o").step(messages)


def test_it_imports_neither_streamlit_nor_sqlalchemy():
    code = (
        "import sys, ctxviz; ctxviz.Assembler(ctxviz.Policy(), "
        "'gpt-4o').step([{'role': 'user', 'content': 'hi'}]);"
        "print({'streamlit', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_example_runs_with_the_real_clients():
    example = Path(__file__).parents[2] / "examples" / "live_agent.py"
    lines = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert [line.split(":")[0] for line in lines] == ["openai", "anthropic"]
    assert all("dropped 0" not in line for line in lines)


def test_a_dropped_document_is_listed_until_it_comes_back():
    assembler = Assembler(Policy.preset("retrieval", window=9000), "gpt-4o")
    documents = [
        {"text": "Refunds take days.", "name": "refunds"},
        {"text": "Parcels ship.", "name": "parcels"},
    ]
    history, dropped = [], []
    for request in ("Refunds?", "Refunds again?", "Parcels?"):
        history.append(user(request))
        dropped.append([each.name for each in assembler.step(history, documents=documents).dropped])
        history.append({"role": "assistant", "content": "Yes."})
    assert dropped == [["parcels"], ["parcels"], ["refunds"]]


@pytest.mark.parametrize("tool_id", ["", "call_0"])
def test_parallel_calls_with_no_ids_of_their_own_leave_with_their_results(tool_id):
    call = {"id": tool_id, "type": "function", "function": {"name": "fetch", "arguments": "word " * 100}}
    result = {"role": "tool", "tool_call_id": tool_id, "content": "found"}
    assembler, messages = Assembler(Policy.preset("fifo", window=1400), "gpt-4o"), [user("Look them up.")]
    for _ in range(6):
        messages += [{"role": "assistant", "content": None, "tool_calls": [call, call]}, result, result]
        sent = assembler.step(messages).messages
        n_calls = sum(len(message.get("tool_calls", ())) for message in sent)
        assert n_calls == sum(message["role"] == "tool" for message in sent)
    assert n_calls == 5


@pytest.mark.parametrize(
    "option", [{"memories": "Likes tea."}, {"documents": {"text": "A"}}, {"now": "noon"}]
)
def test_an_argument_of_the_wrong_shape_is_named(option):
    with pytest.raises(CtxvizError, match=f"^{next(iter(option))} must be"):
        Assembler("batched", "gpt-4o").step([user("Hi")], **option)
