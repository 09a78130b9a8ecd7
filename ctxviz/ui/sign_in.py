"""Keeping out those who have not signed in: the page that they see, and a gate before Streamlit.

Streamlit reads the sign-in cookie once for each tab, and runs callbacks and dialogs before or without the
page's own check. So a sign-in that has ended is stopped by the gate, on the connection.
"""

import json
from functools import partial
from typing import Any

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.web.server.starlette import starlette_auth_routes as auth_routes
from streamlit.web.server.starlette.starlette_server_config import (
    AUTH_COOKIE_MAX_AGE_SECONDS,
    USER_COOKIE_NAME,
)

from ctxviz.model.index import stable_hash
from ctxviz.store.sign_outs import SignOuts
from ctxviz.ui.access import AccessError, Team, current_team, is_verified
from ctxviz.ui.elements import literal
from ctxviz.ui.oidc import Claims, path_of, start_sign_in, why_it_failed

_IN_THE_HEADER = """<style>
.st-key-account { position: fixed; top: 0.6rem; right: 11rem; width: auto; z-index: 999991 }
</style>"""

_ended = SignOuts()


def let_in() -> bool:
    """Asked at every redraw, so a change to the list reaches open tabs too."""
    try:
        team = current_team()
    except AccessError as error:
        st.error("ctxviz shows nothing until its settings are safe.")
        st.text(str(error))
        return False
    if team is None or team.admits(st.user.to_dict()):
        return True
    with st.container(horizontal_alignment="center"), st.container(border=True, width=460):
        st.header("ctxviz", anchor=False)
        if st.user.get("is_logged_in"):
            _show_refusal()
        else:
            _show_providers(team)
    return False


def show_account() -> None:
    if st.user.get("is_logged_in"):
        st.html(_IN_THE_HEADER)
        with st.container(horizontal=True, vertical_alignment="center", key="account", wrap=False):
            st.caption(literal(str(st.user.get("email"))), width="content")
            st.button("Sign out", type="tertiary", icon=":material/logout:", on_click=_sign_out)


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        user, path = _user_of(scope), scope["path"].removeprefix(scope.get("root_path", ""))
        if path == path_of("auth/logout"):
            await run_in_threadpool(_end_sign_in, user)
        elif path == path_of("") and await _has_ended(user):
            # The browser still holds the cookie.
            return await RedirectResponse(path_of("auth/logout"))(scope, receive, send)
        elif path.startswith(path_of("media/")) and not await _may_enter(user):
            return await PlainTextResponse("Sign in to download this.", 403)(scope, receive, send)
        elif scope["type"] == "websocket" and await _has_ended(user):
            scope = {**scope, "headers": [header for header in scope["headers"] if header[0] != b"cookie"]}
        elif scope["type"] == "websocket" and user and await _may_enter(user):
            receive = partial(_receive_while_admitted, receive, send, user)
        return await self._app(scope, receive, send)


def _sign_out() -> None:
    _end_sign_in(st.user.to_dict())
    st.logout()


def _show_providers(team: Team) -> None:
    st.markdown("This dashboard holds a team's agent sessions. Sign in to see them.")
    if reason := why_it_failed():
        st.error(f"The sign-in failed. {reason} If it fails again, the server's log has the details.")
    for name in team.providers:
        label = f"Sign in with {name}" if name else "Sign in"
        st.button(label, type="primary", on_click=start_sign_in, args=(name or "default",))


def _show_refusal() -> None:
    if is_verified(st.user.to_dict()):
        st.error("You are not on the list of who may enter. Ask whoever runs this server to add you.")
    else:
        st.error("Your sign-in provider has not verified your email address, so you cannot enter.")
        st.caption("With Entra ID, the app registration must add the claims `email` and `xms_edov`.")
    show_account()


def _end_sign_in(user: Claims) -> None:
    if user.get("is_logged_in"):
        _ended.add(_sign_in_of(user), AUTH_COOKIE_MAX_AGE_SECONDS)


async def _receive_while_admitted(receive: Receive, send: Send, user: Claims) -> Message:
    """Once the sign-in has ended, drops the tab's next message and makes the tab reload."""
    message = await receive()
    if message["type"] == "websocket.receive" and not await _may_enter(user):
        reload = ForwardMsg()
        reload.auth_redirect.url = path_of("")
        await send({"type": "websocket.send", "bytes": reload.SerializeToString()})
        return {"type": "websocket.disconnect", "code": 1008}
    return message


async def _may_enter(user: Claims) -> bool:
    try:
        team = current_team()
    except AccessError:
        return False
    return team is None or (team.admits(user) and not await _has_ended(user))


async def _has_ended(user: Claims) -> bool:
    return bool(user) and await run_in_threadpool(_ended.__contains__, _sign_in_of(user))


def _sign_in_of(user: Claims) -> int:
    """The nonce is new at each sign-in."""
    return stable_hash(*(str(user.get(claim)) for claim in ("iss", "sub", "nonce", "iat")))


def _user_of(scope: Scope) -> Claims:
    """The claims in the cookie, if its signature holds."""
    connection: Any = HTTPConnection(scope)
    cookie = auth_routes._get_cookie_value_from_request(connection, USER_COOKIE_NAME)
    return json.loads(cookie) if cookie else {}


MIDDLEWARE = [Middleware(Gate)]
