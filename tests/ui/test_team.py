import copy
import re
import subprocess
import sys
from pathlib import Path

import pytest
import streamlit
import tomli_w
from streamlit import config, net_util
from streamlit.testing.v1 import AppTest
from streamlit.testing.v1.util import patch_config_options
from streamlit.web import bootstrap
from streamlit.web.server.server_util import is_url_from_allowed_origins
from websockets.exceptions import InvalidStatus

from ctxviz.store import Store
from ctxviz.ui import access, launch
from ctxviz.ui.main import forbid_address_lookups
from tests.store.logs import add, transcript
from tests.ui.browsing import CTXVIZ, ROOT, SAMPLES, free_port, serving
from tests.ui.clients import elements, noted, redraw, stream, watched
from tests.ui.provider import oidc_provider
from tests.ui.test_sessions import click_table

AUTH = {
    "redirect_uri": "https://ctxviz.example.com/oauth2callback",
    "cookie_secret": "0123456789abcdef" * 2,
    "client_id": "ctxviz",
    "client_secret": "secret",
    "server_metadata_url": "https://id.example.com/.well-known/openid-configuration",
}
TEAM = {"emails": ["Keeper@guest.example"], "domains": ["example.com"]}
PRIVATE = "Rotate the payroll keys"


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2", "localhost", "::1"])
def test_loopback_needs_no_sign_in(address):
    assert access.team_for(address, {}) is None


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "", None, "192.0.2.7", "localhost.example.com"])
def test_any_other_address_needs_sign_in_and_a_list(address):
    with pytest.raises(access.AccessError, match=r"(?s)redirect_uri.*cookie_secret.*client_id.*\[team\]"):
        access.team_for(address, {})
    assert access.team_for(address, {"auth": AUTH, "team": TEAM}).host == "ctxviz.example.com"


@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1"])
@pytest.mark.parametrize(
    ("secrets", "missing"),
    [
        ({"auth": AUTH}, r"\[team\] emails"),
        ({"team": TEAM}, "client_secret"),
        ({"auth": AUTH, "team": {"emails": []}}, r"\[team\] emails"),
        ({"auth": AUTH, "team": {"emails": "member@example.com"}}, "emails as a list"),
        ({"auth": AUTH, "team": {"domains": ["*"]}}, "no wildcards"),
        ({"auth": AUTH, "team": {"domains": [""]}}, "domains as a list"),
        ({"auth": AUTH | {"cookie_secret": "xxx"}, "team": TEAM}, "cookie_secret"),
        ({"auth": AUTH | {"redirect_uri": "https://*/oauth2callback"}, "team": TEAM}, "redirect_uri"),
        ({"auth": AUTH | {"okta": {"client_id": "a"}}, "team": TEAM}, r"\[auth.okta\] client_secret"),
    ],
)
def test_half_a_set_up_is_refused_with_what_is_missing(address, secrets, missing):
    with pytest.raises(access.AccessError, match=missing):
        access.team_for(address, secrets)


@pytest.mark.parametrize(
    ("email", "verified", "is_admitted"),
    [
        ("keeper@guest.example", True, True),
        ("MEMBER@Example.com", "true", True),
        ("member@example.com", False, False),
        ("member@example.com", "false", False),
        ("member@example.com", None, False),
        ("member@guest.example", True, False),
        ("member@notexample.com", True, False),
        ("member@mail.example.com", True, False),
        ("member@other.example@example.com", True, False),
        ("\N{KELVIN SIGN}eeper@guest.example", True, False),
        ("example.com", True, False),
        (None, True, False),
    ],
)
def test_who_is_admitted(email, verified, is_admitted):
    team, user = (
        access.team_for("::", {"auth": AUTH, "team": TEAM}),
        {"email": email, "email_verified": verified},
    )
    assert team.admits(user | {"is_logged_in": True}) == is_admitted
    assert not team.admits(user)


@pytest.mark.parametrize(
    ("claims", "is_admitted"),
    [
        ({"xms_edov": True}, True),
        ({"xms_edov": "1"}, True),
        ({"xms_edov": False}, False),
        ({"xms_edov": "0"}, False),
        ({"xms_edov": True, "email_verified": False}, False),
        ({"xms_edov": False, "email_verified": True}, False),
        ({"xms_edov": True, "email": None, "preferred_username": "member@example.com"}, False),
        ({}, False),
    ],
)
def test_who_is_admitted_from_entra_id(claims, is_admitted):
    team = access.team_for("::", {"auth": AUTH, "team": TEAM})
    assert team.admits({"is_logged_in": True, "email": "member@example.com"} | claims) == is_admitted


def write_secrets(folder, text):
    (folder / ".streamlit").mkdir(exist_ok=True)
    (folder / ".streamlit/secrets.toml").write_text(text)


@pytest.mark.parametrize(
    ("secrets", "arguments", "message"),
    [
        ("", ["--host", "0.0.0.0"], "[auth] client_id, client_secret, server_metadata_url"),
        ("[team\n", [], "not valid TOML"),
        (tomli_w.dumps({"auth": AUTH, "team": TEAM}), [SAMPLES], "ctxviz import PATH"),
    ],
    ids=["no sign-in", "damaged secrets", "a path"],
)
def test_the_command_exits_2(tmp_path, secrets, arguments, message):
    write_secrets(tmp_path, secrets)
    # Should the guard fail, nothing may listen.
    script = "import sys, socket, ctxviz.cli; socket.socket.bind = lambda *_: sys.exit(9); ctxviz.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, message in " ".join(done.stderr.split())) == (2, True), done.stderr


def test_streamlit_run_on_every_interface_shows_the_refusal_alone():
    with patch_config_options({"server.address": "0.0.0.0"}):
        app = AppTest.from_file(ROOT / "app.py", default_timeout=60).run()
    assert "shows nothing" in app.error[0].value
    assert "[team] emails" in app.text[0].value
    assert not (app.exception or app.metric or app.selectbox or app.button)


@pytest.mark.parametrize(
    "occasion",
    [lambda: bootstrap._print_url(False), lambda: is_url_from_allowed_origins("http://other.invalid")],
    ids=["printing the address", "judging an origin"],
)
def test_streamlit_looks_its_address_up_until_that_is_forbidden(monkeypatch, provider, occasion):
    """Its own code runs, with the mock in place of the outside service."""
    unpatched = {}
    exec(Path(net_util.__file__).read_text(), unpatched)
    urls = [name for name, value in unpatched.items() if str(value).startswith("http")]
    assert "_AWS_CHECK_IP" in urls, "without it, the request below would leave this machine"
    unpatched |= dict.fromkeys(urls, f"{provider.url}/address")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(net_util, "get_external_ip", unpatched["get_external_ip"].__wrapped__)
    monkeypatch.setattr(net_util, "get_internal_ip", lambda: provider.asked.append("own address"))
    monkeypatch.setattr(config, "is_manually_set", lambda name: name == "server.address")
    with patch_config_options({"server.address": "0.0.0.0", "server.headless": True}):
        provider.asked.clear()
        occasion()
        assert set(provider.asked) == {"own address", "/address"}
        provider.asked.clear()
        forbid_address_lookups()
        occasion()
    assert provider.asked == []


def test_streamlit_has_no_way_round_the_forbidden_lookups():
    sources = [path.read_text() for path in Path(streamlit.__file__).parent.rglob("*.py")]
    used = {name for source in sources for name in re.findall(r"\bnet_util(?:\.| import )(\w+|\()", source)}
    assert used == {"get_external_ip", "get_internal_ip"}


def test_allowed_hosts_follow_from_the_redirect_uri():
    team = access.team_for("0.0.0.0", {"auth": AUTH, "team": TEAM})
    assert launch.allowed_hosts("0.0.0.0", team) == ["ctxviz.example.com"]
    assert launch.allowed_hosts("127.0.0.2", None) == ["localhost", "127.0.0.1", "::1", "127.0.0.2"]


@pytest.fixture(scope="module")
def provider():
    with oidc_provider() as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("team")


@pytest.fixture(scope="module")
def team_server(provider, folder, port):
    url = f"sqlite:///{folder}/store.db"
    own = {"redirect_uri": f"http://127.0.0.1:{port}/oauth2callback", "server_metadata_url": provider.url}
    write_secrets(folder, tomli_w.dumps({"auth": AUTH | own, "team": TEAM}))
    with Store(url) as store:
        add(store, transcript(prompt=PRIVATE), "payroll.jsonl")
    command = [*CTXVIZ, "--host", "127.0.0.1", "--port", port, "--no-browser"]
    with serving(command, port, env={"CTXVIZ_DB": url} | watched(folder), cwd=folder) as address:
        yield address
    assert noted(folder, "outside") == []


def sign_in(tab, provider, email, claims=None, userinfo=None):
    provider.claims = {"email": email} | ({"email_verified": True} if claims is None else claims)
    provider.userinfo = userinfo
    tab.page.get_by_role("button", name="Sign in").click()
    tab.page.get_by_role("button", name="Sign out").wait_for()
    return tab.settle()


@pytest.mark.parametrize("page", ["", "sessions", "instructions"])
def test_nothing_is_sent_before_sign_in(team_server, page):
    with stream(team_server) as websocket:
        messages = redraw(websocket, page=page)
    assert [button.label for button in elements(messages, "button")] == ["Sign in"]
    assert b"payroll" not in b"".join(message.SerializeToString() for message in messages)
    assert not elements(messages, "metric") + elements(messages, "file_uploader")


@pytest.mark.parametrize(
    ("email", "verified", "message"),
    [("outsider@other.example", True, "not on the list"), ("member@example.com", False, "not verified")],
)
def test_signing_in_is_not_enough(open_tab, team_server, provider, email, verified, message):
    tab = sign_in(open_tab(team_server), provider, email, {"email_verified": verified}).open("sessions")
    assert message in tab.text()
    assert tab.page.locator("canvas, .js-plotly-plot, input").count() == 0


def test_a_member_sees_the_sessions_but_no_path_of_the_server(open_tab, team_server, provider, folder):
    tab = sign_in(open_tab(team_server), provider, "member@example.com").open("sessions")
    tab.page.get_by_role("gridcell", name=PRIVATE, include_hidden=True).wait_for(state="attached")
    tab.upload(SAMPLES / "scripted-support-bot.jsonl")
    assert "2 sessions kept in the team's store" in " ".join(tab.text().split())
    assert "Discover" not in tab.text()
    assert str(folder) not in tab.page.content()

    assert "not in the store" in tab.open(f"?session={SAMPLES}/scripted-subagents.jsonl").text()
    tab.page.get_by_role("button", name="Sign out").click()
    tab.page.get_by_role("button", name="Sign in").wait_for()
    assert "Ratios" not in tab.settle().text()


VOUCHED = {"email": "member@example.com", "email_verified": True}


@pytest.mark.parametrize(
    ("claims", "userinfo", "message"),
    [
        ({"xms_edov": True}, None, "Ratios"),
        ({}, VOUCHED, "Ratios"),
        ({}, None, "not verified"),
        ({}, VOUCHED | {"email_verified": False}, "not verified"),
        ({}, VOUCHED | {"sub": "2"}, "not verified"),
        ({}, VOUCHED | {"email": "outsider@other.example"}, "not on the list"),
    ],
    ids=["Entra ID", "Okta", "no answer", "unverified", "another person", "another address"],
)
def test_a_token_without_email_verified(open_tab, team_server, provider, claims, userinfo, message):
    assert message in sign_in(open_tab(team_server), provider, "member@example.com", claims, userinfo).text()


def beside(tab, query):
    """Another tab of the same browser."""
    other = copy.copy(tab)
    other.page = tab.context.new_page()
    return other.open(query)


def test_signing_out_ends_every_tab_of_that_sign_in(open_tab, team_server, provider, folder):
    tab, elsewhere = (sign_in(open_tab(team_server), provider, "member@example.com") for _ in range(2))
    reading, uploading, deleting = beside(tab, ""), beside(tab, "sessions"), beside(tab, "sessions")
    click_table(deleting, 0).click("Delete…")
    with reading.view("Export").page.expect_download() as download:
        reading.page.get_by_test_id("stDownloadButton").first.get_by_role("button").last.click()
    assert tab.context.request.get(download.value.url).ok
    cookies = tab.context.cookies()
    (folder / "late.jsonl").write_bytes(transcript(session="late"))

    with Store(f"sqlite:///{folder}/store.db") as store:
        before = store.search().rows
        tab.page.get_by_role("button", name="Sign out").click()
        tab.page.get_by_role("button", name="Sign in").wait_for()
        reading.page.get_by_role("radio", name="Cache", exact=True).click()
        uploading.page.locator("[class*=st-key-uploads-] input[type=file]").set_input_files(
            folder / "late.jsonl"
        )
        deleting.page.get_by_role("button", name="Delete 1 session").click()
        for other in reading, uploading, deleting:
            other.page.get_by_role("button", name="Sign in").wait_for()
            other.settle()
            assert "payroll" not in other.page.content() and "Sign out" not in other.text()
        assert store.search().rows == before

    tab.context.add_cookies(cookies)
    assert tab.context.request.get(download.value.url).status == 403
    assert "Sign in to see" in tab.open("sessions").text()
    assert "Sign in to see" in tab.open().text()
    assert "_streamlit_user" not in [cookie["name"] for cookie in tab.context.cookies()]
    assert "Ratios" in elsewhere.view("Cache").text()
    assert "Ratios" in sign_in(tab, provider, "member@example.com").view("Cache").text()


def test_the_secrets_file_is_ignored_by_git():
    assert subprocess.run(["git", "check-ignore", "-q", ".streamlit/secrets.toml"], cwd=ROOT).returncode == 0


def test_a_store_that_fails_is_not_named_to_a_team(tmp_path, monkeypatch):
    (tmp_path / "store.db").write_text("no database " * 100)
    monkeypatch.setenv("CTXVIZ_DB", f"sqlite:///{tmp_path}/store.db")

    def script():
        import streamlit as st

        from ctxviz.store import Store, StoreError
        from ctxviz.ui import catalog

        try:
            Store()
        except StoreError as error:
            st.text(catalog.explained(error))

    app = AppTest.from_function(script, default_timeout=60)
    assert str(tmp_path) in app.run().text[0].value
    app.secrets = {"auth": AUTH, "team": TEAM}
    assert app.run().text[0].value == "the team's store has a problem; the server's log has the details"


@pytest.mark.parametrize("header", [{"host": "other.invalid"}, {"origin": "http://other.invalid"}])
def test_an_unlisted_host_or_origin_is_refused_without_a_lookup(team_server, folder, header):
    with pytest.raises(InvalidStatus, match="403"), stream(team_server, **header):
        pass
    assert noted(folder, "outside") == []


def test_behind_a_proxy_the_public_name_reaches_the_sign_in(tmp_path):
    write_secrets(tmp_path, tomli_w.dumps({"auth": AUTH, "team": TEAM}))
    port, env = free_port(), {"CTXVIZ_DB": f"sqlite:///{tmp_path}/store.db"} | watched(tmp_path)
    with serving([*CTXVIZ, "--port", port, "--no-browser"], port, env=env, cwd=tmp_path) as address:
        for host in ("ctxviz.example.com", None):
            with stream(address, host, "https://ctxviz.example.com") as websocket:
                assert [button.label for button in elements(redraw(websocket), "button")] == ["Sign in"]
    assert noted(tmp_path, "outside") == []
