from streamlit.testing.v1 import AppTest

from ctxviz.store import Store
from ctxviz.ui.session_names import describe_paths, describe_rows, told_apart
from tests.store.logs import add, transcript

UUID = "0a1b2c3d-0000-4000-8000-00000000000"


def test_namesakes_get_only_the_details_that_tell_them_apart(tmp_path):
    logs = [
        transcript(3, "a", "Review", project="/work/shop/1"),
        transcript(3, "b", "Review", project="/work/blog/1"),
        transcript(3, "c", "Deploy", day=1),
        transcript(3, "d", "Deploy", day=2),
        transcript(3, "e", "Retry"),
        transcript(3, "f", "Retry"),
        transcript(3, "g", "Alone"),
    ]
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        ids = [add(store, log).id for log in logs]
        names = told_apart(describe_rows((store.find(ids)[id] for id in ids), {}))
    assert list(names.values()) == [
        "Review · shop/1",
        "Review · blog/1",
        "Deploy · 2026-03-01 10:00",
        "Deploy · 2026-03-02 10:00",
        "Retry",
        "Retry (2)",
        "Alone",
    ]


def test_a_file_that_is_named_by_an_id_goes_by_its_first_words(tmp_path):
    paths = tuple(tmp_path / name for name in (f"{UUID}1.jsonl", "before.jsonl", f"{UUID}2.jsonl"))
    for path, log in zip(paths, (transcript(200), transcript(), b"damaged"), strict=True):
        path.write_bytes(log)
    first, second, third = (title for title, *_ in describe_paths(paths))
    assert (first, second) == ("Fix the parser", "before.jsonl") and third.startswith("A log of 20")


def test_an_open_session_that_changes_or_goes_leaves_nothing_stale(tmp_path, monkeypatch):
    def script(key):
        import streamlit as st

        from ctxviz.store import StoreError
        from ctxviz.ui import catalog
        from ctxviz.ui.background import Job
        from ctxviz.ui.state import current_state, forget_deleted

        state = current_state()
        if not state.session:
            catalog._opened_stores.clear()
            state.session, state.opened[key] = key, "log.jsonl"
            state.running_search = Job(key, print)
        forget_deleted(state)
        try:
            catalog.session_for(key)
            st.text(f"{catalog.choices(state.opened)[key]}: {state.running_search and 'a result'}")
        except StoreError as error:
            st.text(str(error))
            catalog._opened_stores.clear()

    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path}/store.db")
    with Store() as store:
        key = add(store, transcript(2)).id
        app = AppTest.from_function(script, args=(key,), default_timeout=60)
        assert app.run().run().text[0].value == "Fix the parser: a result"
        add(store, transcript(4))
        assert app.run().text[0].value == "Fix the parser: None"
        store.delete(key)
        assert "it was deleted" in app.run().text[0].value and key not in app.text[0].value
