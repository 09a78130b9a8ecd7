"""A team's server as docs/teams.md sets it up: PostgreSQL, and nginx with TLS. All of it is on loopback."""

import re
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import pytest
import tomli_w
from playwright.sync_api import expect

from ctxviz.store import Store
from ctxviz.ui.oidc import on_this_server
from tests.store.conftest import url  # noqa: F401
from tests.store.logs import transcript
from tests.ui.browsing import CTXVIZ, ROOT, Tab, free_port, serving
from tests.ui.provider import oidc_provider
from tests.ui.test_sessions import click_table
from tests.ui.test_team import AUTH, PRIVATE, TEAM, sign_in, write_secrets

PUBLIC_HOST = "127.0.0.2"
SCREEN = {"width": 1280, "height": 800}


@contextmanager
def nginx(folder, port, public_port):
    [server] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/teams.md").read_text(), re.DOTALL)
    own = {"443": f"{PUBLIC_HOST}:{public_port}", ":8501": f":{port}", "/etc/ssl/ctxviz": str(folder)}
    server = re.sub("|".join(own), lambda found: own[found[0]], server)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    places = "".join(f"{kind}_temp_path {folder}/{kind}; " for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} "
        f"http {{ access_log off; {places} {server} }}"
    )
    certificate = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out certificate.pem"
    )
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
    proxy = subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"])
    try:
        while not is_listening(public_port):
            assert proxy.poll() is None, "nginx did not start"
            time.sleep(0.05)
        yield
    finally:
        proxy.kill()
        proxy.wait()


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex((PUBLIC_HOST, port))


def fail_to_sign_in(tab, reason):
    tab.page.get_by_role("button", name="Sign in").click()
    expect(tab.page.get_by_role("alert")).to_contain_text(reason)
    return tab.settle()


@pytest.mark.skipif(not shutil.which("nginx"), reason="no nginx on PATH")
@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_two_members_share_a_session_by_its_link(browser, url, tmp_path):  # noqa: F811
    port, public_port = free_port(), free_port()
    address = f"https://{PUBLIC_HOST}:{public_port}"
    first, second = (
        Tab(browser, address, ignore_https_errors=True, viewport=SCREEN, reduced_motion="reduce")
        for _ in "12"
    )

    def server():
        return serving([*CTXVIZ, "--port", port, "--no-browser"], port, env={"CTXVIZ_DB": url}, cwd=tmp_path)

    # The log and the cookie are both larger than nginx takes by default.
    (tmp_path / "run.jsonl").write_bytes(transcript(8, prompt=PRIVATE) + b"\n" * 1_200_000)
    claims = {"email_verified": True, "sub": "2", "groups": secrets.token_hex(1200)}
    with oidc_provider() as provider, nginx(tmp_path, port, public_port):
        own = {"redirect_uri": f"{address}/oauth2callback", "server_metadata_url": provider.url}
        write_secrets(tmp_path, tomli_w.dumps({"auth": AUTH | own, "team": TEAM}))
        with server():
            sign_in(first.open("?view=Cache&policy=fifo&window=9000"), provider, "member@example.com")
            link = urlsplit(first.upload(tmp_path / "run.jsonl").page.url).query
            assert parse_qs(link).keys() >= {"session", "view", "policy", "window"}

            provider.answer = {"error": "access_denied", "error_description": "Call this number"}
            assert "this number" not in fail_to_sign_in(second.open(f"?{link}"), "It was cancelled").text()
            provider.answer, provider.token_error = {}, "invalid_client"
            fail_to_sign_in(second, "client id or secret")
            provider.token_error = ""
            assert PRIVATE in sign_in(second, provider, "keeper@guest.example", claims).text()
            assert parse_qs(urlsplit(second.page.url).query) == parse_qs(link)
            expect(second.page.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)

            copied = second.context.cookies()
            assert all(cookie["secure"] for cookie in copied)
            second.page.get_by_role("button", name="Sign out").click()
            second.page.get_by_role("button", name="Sign in").wait_for()
            provider.answer = {"state": "of another browser"}
            fail_to_sign_in(second.settle(), "took too long")
            for tab in first, second:
                tab.page.goto("about:blank")

        with server(), Store(url) as store:
            second.context.add_cookies(copied)
            assert "Sign in to see" in second.open("sessions").text()
            click_table(first.open("sessions"), 0).click("Delete…").click("Delete 1 session")
            assert store.search().total == 0
            assert "it was deleted" in first.open(f"?{link}").text()
            provider.shutdown()
            provider.server_close()
            fail_to_sign_in(second.open(), "could not reach the provider")
    assert first.problems + second.problems == []
    for tab in first, second:
        tab.context.close()


@pytest.mark.parametrize(
    "link", ["//other.invalid", "/\\other.invalid", "https://other.invalid/", "/\t/other.invalid", "", "?a=b"]
)
def test_a_sign_in_cannot_end_on_another_site(link):
    assert on_this_server(link) == "/"


def test_a_sign_in_ends_on_the_page_that_began_it():
    assert on_this_server("/sessions?agent=pi&agent=codex") == "/sessions?agent=pi&agent=codex"
