import json
from dataclasses import replace

import pytest

import ctxviz
from ctxviz.cli import check, main
from tests.analysis.agent_runs import Chat, prose


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture
def log(tmp_path):
    chat = Chat().use("bash", {"command": "dump HUSH"}, prose(12_000, "order_7731")).work(8)
    (tmp_path / "log.json").write_text(chat.use("refund", {"id": "order_7731"}).json())
    return tmp_path / "log.json"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("", 0),
        ("--max-fill 0.8 --max-cost 5 --max-faults 0 --fail-on high", 0),
        ("--max-fill 0.05", 1),
        ("--max-fill 0.8 --window 14000", 1),
        ("--max-cost 0", 1),
        ("--fail-on medium", 1),
        ("--policy keep-all --min-hit-rate 0.7", 0),
        ("--policy keep-all --min-hit-rate 0.99", 1),
        ("--policy fifo --window 20000 --max-faults 0", 1),
        ("--policy fifo --window 2000 --max-cost 5", 1),
        ("--min-hit-rate 0.7", 2),
        ("--max-fill 80", 2),
        ("--max-cost nan", 2),
        ("--fail-on grave", 2),
        ("--policy none-such", 2),
    ],
)
def test_exit_codes(log, options, code):
    assert exit_code("check", log, *options.split()) == code


def test_a_limit_that_cannot_be_evaluated_does_not_pass(tmp_path, capsys):
    path = tmp_path / "log.json"
    path.write_text(Chat(model="home-made").json())
    assert exit_code("check", path, "--max-cost", 5) == 2
    assert "no price is known" in capsys.readouterr().err
    assert exit_code("check", path, "--max-fill", 0.8) == 2
    assert (
        exit_code("check", path, "--max-cost", 5, "--price", "1,4", "--max-fill", 0.8, "--window", 900) == 0
    )


@pytest.fixture
def partly_billed(tmp_path):
    """A million input tokens to each of two listed models, and one call without usage."""
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    pairs = [
        {
            "request": {"model": model, "messages": [{"role": "user", "content": f"Hello, {model}"}]},
            "response": {"choices": [{"message": {"role": "assistant", "content": "Hi"}}], **reported},
        }
        for model, reported in [
            ("gpt-4.1-2025-04-14", {"usage": usage}),
            ("gpt-4.1-mini", {"usage": usage}),
            ("gpt-4o", {}),
        ]
    ]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    return tmp_path / "pairs.jsonl"


DISCOUNTS = ("--price", "gpt-4.1=1,4", "--price", "openai/gpt-4.1-mini=0.25,1,0.1,0.25")


def test_check_judges_by_the_named_prices(partly_billed):
    assert exit_code("check", partly_billed, "--max-cost", 1.26) == 1
    assert exit_code("check", partly_billed, "--max-cost", 1.26, *DISCOUNTS) == 0
    assert exit_code("check", partly_billed, "--max-cost", 1.24, *DISCOUNTS) == 1


@pytest.mark.parametrize("command", ["report", "replay"])
def test_reports_use_the_named_prices(partly_billed, capsys, command):
    assert exit_code(command, partly_billed, "--json", *DISCOUNTS) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["totals"]["billed_cost_usd"] == pytest.approx(1.25)
    assert result["totals"]["unbilled_calls"] == 1
    assert result["basis"]["billed_cost_usd"] == "reported usage at your prices and list prices"


def test_tune_uses_the_named_prices(log, capsys):
    def cost(*prices):
        assert exit_code("tune", log, "--json", "--trials", 2, "--window", 20_000, *prices) == 0
        return json.loads(capsys.readouterr().out)["recording"]["totals"]["modelled_cost_usd"]

    model = json.loads(log.read_text())["model"]
    assert cost() > 0
    assert cost("--price", f"{model}=0,0") == 0


@pytest.mark.parametrize("command", ["report", "check"])
@pytest.mark.parametrize("price", ["1,4", "gpt-41=1,4"])
def test_a_price_that_applies_to_no_call_is_named(partly_billed, capsys, command, price):
    exit_code(command, partly_billed, "--price", price)
    assert "is not used" in "".join(capsys.readouterr())


@pytest.mark.parametrize("options", ["--price gpt-4o=1", "--price gpt-4o", "--priced-as a --price b=1,2"])
def test_a_bad_or_missing_price_is_refused(log, capsys, options):
    assert exit_code("report", log, *options.split()) == 2
    assert "--price" in capsys.readouterr().err


def test_billed_says_what_it_leaves_out(partly_billed, tmp_path, capsys):
    exit_code("report", partly_billed, "--html", tmp_path / "page.html")
    terminal = capsys.readouterr().out
    exit_code("check", partly_billed, "--max-cost", 5, "--json")
    for text in (terminal, capsys.readouterr().out, (tmp_path / "page.html").read_text()):
        assert "leaves out 1 of 3 calls" in text


def test_output_holds_no_transcript_text(log, capsys):
    exit_code("check", log, "--fail-on", "low", "--max-cost", 5, "--json")
    output = capsys.readouterr().out
    result = json.loads(output)
    assert not result["passed"]
    assert [(row["name"], row["status"]) for row in result["limits"]] == [
        ("max-cost", "pass"),
        ("fail-on", "fail"),
    ]
    exit_code("check", log, "--fail-on", "low")
    text = capsys.readouterr().out
    assert "oversized-result" in text and "HUSH" not in output + text


def test_lint_compares_a_nested_file_with_the_outer_one(tmp_path, capsys):
    (tmp_path / "api").mkdir()
    outer, nested = tmp_path / "AGENTS.md", tmp_path / "api" / "AGENTS.md"
    for path in (outer, nested):
        path.write_text("# Money\nPrices are kept in whole cents, and rounded half to even.\n")
    assert exit_code("lint", nested, outer, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    titles = [(finding["file"], finding["title"]) for finding in result["findings"]]
    assert titles == [(str(nested), "Repeated text"), (str(outer), "Topics missing")]
    assert result["files"][0]["sections"][0]["heading"] == "Money"
    assert exit_code("lint", outer, "--fail-on", "low") == 1


def test_lint_keeps_escapes_inert_and_names_bad_files(tmp_path, capsys):
    path = tmp_path / "CLAUDE.md"
    path.write_text("# Red \x1b[31m [bold]\n")
    assert exit_code("lint", path) == 0
    assert "Red \\x1b[31m [bold]" in capsys.readouterr().out
    path.write_bytes(b"# Fine\n\xff")
    assert exit_code("lint", path) == 2
    assert "line 2: not UTF-8" in capsys.readouterr().err
    assert exit_code("lint", tmp_path / "missing.md") == exit_code("lint", tmp_path) == 2


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_subagents_task_is_not_printed_as_its_name(log, options, monkeypatch, capsys):
    [thread] = ctxviz.load(log).threads
    agents = [replace(thread, name=f"Find HUSH {number}", role="subagent") for number in range(2)]
    monkeypatch.setattr(check, "sessions_or_paths", lambda paths, model: [ctxviz.Session(agents)])
    assert exit_code("check", log, "--fail-on", "low", *options) == 1
    printed = capsys.readouterr().out
    assert "thread 1 (subagent)" in printed and "HUSH" not in printed
