"""The store's answers as it fills, importing and and reopening a session."""

import hashlib
import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from msgspec.structs import replace

from benchmarks.speed.commands import ctxviz
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.measuring import apart, best, cold, timed, with_memory
from benchmarks.speed.readers import warm_up
from benchmarks.speed.table import Measure, Row, growth, growths
from ctxviz import Session, load, replay
from ctxviz.store import Filter, Store
from ctxviz.store.ledgers import decode_accounts, decode_calls, ledger_of
from ctxviz.store.preparing import Prepared, prepare
from tests.store.logs import chat, read, transcript

USUAL_SESSIONS = 100
NAMESAKES = 10
CALLS = 60
WORDS = ["fix", "parser", "add", "tests", "cache", "the", "login"]


def variant(template: Prepared, number: int) -> Prepared:
    """Another day, project and title. One in ten is a fork of the one before, and shares half its calls."""
    chance, log, figures = random.Random(number), template.log, template.figures
    owners = [number - (number % 10 == 1 and index < CALLS / 2) for index in range(CALLS)]
    marks = [number * CALLS + index for index in range(CALLS)]
    calls = [c._replace(key=owners[index] * CALLS + index) for index, c in enumerate(figures.calls)]
    [tallies], [account] = decode_calls(figures.ledger.calls), decode_accounts(figures.ledger.accounts)
    tallies = [replace(tally, time=(tally.time or 0) + number % 365 * 86_400) for tally in tallies]
    account = account._replace(
        names=tuple(name.replace("/app", f"/{number % 200}") for name in account.names)
    )
    ledger = ledger_of("claude-code", [[call.key for call in calls]], [tallies], [account])
    title = " ".join(chance.choices(WORDS, k=20))
    headline = figures.headline._replace(
        agent_id=str(number),
        title=title,
        search_text=title,
        project=f"/{number % 40}",
        started=1.7e9 + chance.random() * 3e7,
        findings=0,
        cost=chance.random() * 20,
    )
    return template._replace(
        log=log._replace(digest=hashlib.sha256(b"%d" % number).hexdigest()),
        figures=figures._replace(
            headline=headline, calls=calls, ledger=ledger, marks=marks, last_mark=marks[-1]
        ),
    )


def _answers(inputs: Inputs, store: Store) -> dict[str, Measure]:
    fresh = count(1)  # the store remembers a question until the next write
    questions = {
        "A page of 50": lambda: store.search(limit=50 + next(fresh)),
        "Text search, by cost": lambda: store.search(
            Filter(text="parser login"), "cost", limit=50 + next(fresh)
        ),
        "Overview of all": lambda: store.overview(Filter(text=" " * next(fresh))),
        "Overview of three quarters": lambda: store.overview(Filter(cost=(5, 100 + next(fresh)))),
        "Overview by file": lambda: store.overview(Filter(text=" " * next(fresh)), "file"),
        "A repeated question": store.overview,
    }

    def delete() -> None:
        store.delete(store.search().rows[0].id)

    def overview_after_a_write() -> Measure:
        delete()
        return timed(store.overview)

    return {
        "A process's first overview": with_memory(store.overview),
        **{name: best(partial(timed, ask)) for name, ask in questions.items()},
        "Overview after a write": best(overview_after_a_write),
        "Delete": best(partial(timed, delete)),
        "`list --json`": ctxviz(inputs, "list", "--json", home="store"),
    }


def _filling(inputs: Inputs) -> Iterator[Row]:
    template = prepare(*read(transcript(CALLS)), None, {})
    by_scale, numbers = {}, range(0)
    for scale in inputs.scales:
        numbers = range(numbers.stop, USUAL_SESSIONS * scale)
        with Store(inputs.environment("store")["CTXVIZ_DB"]) as store:
            for number in numbers:
                store._save(variant(template, number))
            by_scale[scale] = _answers(inputs, store)
    yield from growths(f"from {USUAL_SESSIONS} sessions", by_scale)


def _importing_and_opening(inputs: Inputs, scale: int) -> dict[str, Measure]:
    log, url = inputs.log(scale), inputs.environment(f"reopening-{scale}")["CTXVIZ_DB"]
    Store(url).close()  # for its imports
    measures = {"Importing": apart(partial(timed, lambda: Store(url).import_paths([log])))}
    [id] = apart(lambda: [row.id for row in Store(url).search().rows])
    openers = {"Parsing": lambda: load(log), "Reopening from the store": lambda: Store(url).load(id)}
    for name, opener in openers.items():
        for cost in ("billed", "modelled"):
            measures[f"{name}, to the {cost} cost"] = cold(partial(_first_cost, opener, cost))
    return measures


def _first_cost(opener: Callable[[], Session], cost: str) -> object:
    return getattr(replay(opener(), "recorded").totals, f"{cost}_cost_usd")


def _importing_namesakes(inputs: Inputs, scale: int) -> Measure:
    folder = inputs.scratch / f"namesakes-{scale}"
    for number in range(NAMESAKES * scale):
        (folder / str(number)).mkdir(parents=True)
        (folder / f"{number}/chat.json").write_bytes(chat("hi", "hello", f"Question {number}", "yes"))
    url = inputs.environment(f"namesakes-store-{scale}")["CTXVIZ_DB"]
    return apart(partial(timed, lambda: Store(url).import_paths([folder])))


def rows(inputs: Inputs) -> Iterator[Row]:
    warm_up(inputs)
    yield from growths("Claude Code", {n: _importing_and_opening(inputs, n) for n in inputs.scales})
    yield growth(
        f"Importing chats of one name, from {NAMESAKES}",
        {n: _importing_namesakes(inputs, n) for n in inputs.scales},
    )
    yield from _filling(inputs)
