"""The Advice view of one session, and of the stored ones, drawn without a browser."""

from datetime import date

from streamlit.testing.v1 import AppTest

from ctxviz import load
from ctxviz.store import Store
from ctxviz.ui import catalog
from ctxviz.ui.state import State
from tests.advice.logs import long_session
from tests.ui.browsing import ROOT

IMAGE = "![x](x.png)"


def test_one_sessions_plan_has_the_text_to_paste_and_keeps_log_text_out_of_markdown(tmp_path):
    transcript = long_session()
    transcript.attach(type="nested_memory", path=f"/{IMAGE}.md", content="Run ./deploy_v2.sh. " * 900)
    app = AppTest.from_file(ROOT / "app.py", default_timeout=60)
    kept = {catalog.UNSTORED: load(transcript.work(60, 20).save(tmp_path))}
    app.session_state["state"] = State(catalog.UNSTORED, view="Advice", kept=kept)
    app.run()
    assert not app.exception and app.code[0].value.startswith('{"autoCompactWindow": ')
    assert len(app.get("plotly_chart")) == 1 and any(IMAGE in text.value for text in app.text)
    assert not any(IMAGE in element.value for element in (*app.markdown, *app.caption))


def test_the_sessions_page_advises_and_compares(tmp_path, monkeypatch):
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        monkeypatch.setattr(catalog, "store", lambda: store)
        store.import_paths([long_session(f"s{day}", day=day).save(tmp_path) for day in (1, 3)])
        app = AppTest.from_string(
            "from ctxviz.ui.sessions.page import show_sessions_page\nshow_sessions_page()", default_timeout=60
        )
        state = app.session_state["state"] = State(across="Advice")

        def advised():
            app.run().button("advise").click().run()
            state.running_advice.join()
            assert not app.run().exception
            return app

        assert any("2 sessions with 120 calls" in each.value for each in advised().caption)
        assert not app.date_input("changed-on").set_value(date(2026, 6, 2)).run().code
        assert any("1 before and 1 after" in each.value for each in advised().markdown)
