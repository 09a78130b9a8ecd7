from datetime import UTC

import pytest

from ctxviz.store import Filter, Store
from tests.store.logs import add, chat, read, transcript


def with_a_miss(data):
    return data.replace(b'2000, "cache_read_input_tokens": 4000', b'6000, "cache_read_input_tokens": 0')


def test_an_empty_selection_has_no_cost(store):
    assert store.overview().cost_usd is None
    add(store, transcript())
    for nothing in (store.overview([]), store.overview(Filter(text="absent"))):
        assert (nothing.sessions, nothing.calls, nothing.cost_usd, nothing.rows) == (0, 0, None, [])


def test_costs_by_day_tool_and_file(store):
    add(store, transcript(2, "a", day=1))
    add(store, transcript(3, "b", day=2))
    add(store, chat("unpriced", "ok"))
    store.add(*read(chat("priced", "ok")), model="gpt-4o")
    found = store.overview(zone=UTC)
    assert (found.sessions, found.calls, found.unpriced_calls, found.undated_calls) == (4, 7, 1, 2)
    assert [(row.key, row.calls, row.billed_usd) for row in found.rows] == [
        ("2026-03-01", 2, pytest.approx(0.0126)),
        ("2026-03-02", 3, pytest.approx(0.0198)),
        ("(no date)", 2, None),
    ]
    assert found.billed_usd == pytest.approx(0.0324) and 0 < found.modelled_usd < 0.001
    tools, files = (
        [row.key for row in store.overview(by=by).rows if not row.is_rest] for by in ("tool", "file")
    )
    assert (tools, files) == (["Read"], ["/app/f0.py", "/app/f1.py"])


def test_calls_that_forks_share_count_once(store, url):
    parent = add(store, with_a_miss(transcript(3, "parent")))
    alone = store.overview()
    forks = [add(store, with_a_miss(transcript(n, f"fork{n}", ids="parent"))) for n in (4, 5)]
    longest, together = store.overview([forks[1].id]), store.overview()
    assert (together.sessions, together.calls, together.shared_calls) == (3, 5, 7)
    assert together.cost_usd == pytest.approx(longest.cost_usd) and together.prompt_tokens == 30_000
    assert [cause.breaks for cause in together.causes] == [1]
    for by in ("tool", "file"):
        rows = [
            {row.key: row.cost_usd for row in store.overview(*ids, by=by).rows}
            for ids in ([], [[forks[1].id]])
        ]
        assert rows[0] == pytest.approx(rows[1])
    assert store.overview([parent.id]) == alone

    store.delete(parent.id)
    assert (store.overview().calls, store.overview().shared_calls) == (5, 4)
    with Store(url) as restarted:
        assert restarted.overview().cost_usd == pytest.approx(longest.cost_usd)


def test_equal_reply_ids_alone_do_not_make_a_fork(store):
    add(store, transcript(2, "a", ids="local"))
    add(store, transcript(2, "b", ids="local").replace(b"/app/f", b"/app/g"))
    assert store.overview().calls == 4
