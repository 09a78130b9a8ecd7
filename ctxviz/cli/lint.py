"""`ctxviz lint`: checks instruction files."""

from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Exit, Option

from ctxviz.analysis.findings import Finding, Section, lint_file, section_table
from ctxviz.analysis.findings.lint import MAX_FILE_BYTES, UNREADABLE_NOTE, instruction_text, is_readable
from ctxviz.analysis.wording import percent
from ctxviz.cli.check import PAST_A_LIMIT, FailOn
from ctxviz.cli.options import AsJson
from ctxviz.cli.terminal import current_mask, print_json, print_table, say
from ctxviz.gate.checking import findings_past
from ctxviz.report.masking import Masker


class Linted(NamedTuple):
    name: str
    sections: list[Section]
    findings: list[Finding]
    is_readable: bool

    @property
    def tokens(self) -> int:
        return sum(section.tokens for section in self.sections)


def lint(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="AGENTS.md, CLAUDE.md, .cursorrules...", readable=False)
    ],
    model: Annotated[str, Option(metavar="NAME", help="Count tokens as this model does.")] = "",
    fail_on: FailOn = None,
    as_json: AsJson = False,
) -> None:
    """Check instruction files for length, hard rules, missing topics, volatile values and repeated text."""
    texts = {path: _text_of(path) for path in {path.resolve(): path for path in files}.values()}
    current_mask.set(Masker(texts.values))
    results = [_linted(path, texts, model) for path in texts]
    is_past = findings_past([finding for result in results for finding in result.findings], fail_on)
    if as_json:
        print_json(_as_json(results))
    else:
        for result in results:
            _print(result)
    if is_past:
        raise Exit(PAST_A_LIMIT)


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        return instruction_text(str(path), file.read(MAX_FILE_BYTES + 1))


def _linted(path: Path, texts: dict[Path, str], model: str) -> Linted:
    """A file is loaded with those in the folders above it, and those named before it in its own."""
    folder, paths = path.absolute().parent, list(texts)
    outer = [other for other in paths if other.absolute().parent in folder.parents]
    beside = [other for other in paths[: paths.index(path)] if other.absolute().parent == folder]
    others = [(str(other), texts[other]) for other in (*outer, *beside)]
    findings = lint_file(str(path), texts[path], others, model=model, is_nested=bool(outer))
    return Linted(str(path), section_table(texts[path], model), findings, is_readable(texts[path]))


def _as_json(results: list[Linted]) -> dict[str, object]:
    return {
        "files": [
            {
                "name": r.name,
                "tokens": r.tokens,
                "wording_checked": r.is_readable,
                "sections": [section._asdict() for section in r.sections],
            }
            for r in results
        ],
        "findings": [
            f.public() | {"file": r.name, "message": f.message} for r in results for f in r.findings
        ],
    }


def _print(result: Linted) -> None:
    say(f"{result.name}: {result.tokens:,} tokens (estimated)", "bold")
    rows = [
        (
            s.heading or "(before any heading)",
            s.line,
            f"{s.tokens:,}",
            percent(s.tokens / max(result.tokens, 1)),
        )
        for s in result.sections
    ]
    print_table(("Section", "Line", "Tokens", "Share"), rows)
    for finding in result.findings:
        say(f"\n{finding.severity}: {finding.title}", "bold")
        say(f"{finding.message}\n{finding.advice}")
    if not result.is_readable:
        say(f"\n{UNREADABLE_NOTE}")
    say("" if result.findings else "\nNo findings.\n")
