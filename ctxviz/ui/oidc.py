"""The trip to the sign-in provider and back.

Streamlit's own ends on the front page whichever link began it, says nothing of a failure, and reads only
the ID token. It has no settings for any of that, so three of its functions are wrapped.
"""

import logging
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import streamlit as st
from cachetools import TTLCache
from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from streamlit import config
from streamlit.auth_util import validate_auth_credentials
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.runtime.scriptrunner_utils.script_run_context import enqueue_message
from streamlit.url_util import make_url_path
from streamlit.user_info import generate_login_redirect_url
from streamlit.web.server.starlette import starlette_auth_routes as auth_routes
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

from ctxviz.ui.access import VERIFYING_CLAIMS

Claims = Mapping[str, Any]

_FAILURE = "sign-in-failed"
_REASONS = {
    "access_denied": "It was cancelled, or your provider does not let you use this application.",
    "unreachable": "This server could not reach the provider.",
    "expired": "It took too long, or began at another address, or this browser blocks cookies.",
    "invalid_client": "The provider does not accept this server's client id or secret.",
    "invalid_grant": "The provider's code was used already, or has expired.",
    "invalid_scope": "The provider does not let this server ask for your email address.",
    "unconfirmed": "This server could not use the provider's answer.",
}
"""Anyone can write a link, so the page shows one of these and never the link's own words."""
_OTHER_REASON = "The provider answered with an error."
_PAGE = re.compile(r"(/[\w.~%-]+)*/?")

_links: TTLCache[str, str] = TTLCache(1000, ttl=3600)
"""Where each sign-in under way began, by its OAuth state. A link with a policy may outgrow a cookie."""
_create_client = auth_routes._create_oauth_client
_go_to_provider = auth_routes._auth_login
_come_back = auth_routes._auth_callback


def wrap_streamlits_routes() -> None:
    auth_routes._create_oauth_client = _client_that_asks
    auth_routes._auth_login = _go_and_keep_link
    auth_routes._auth_callback = _come_back_to_link


def start_sign_in(provider: str) -> None:
    """As `st.login`, but it ends at this tab's link."""
    validate_auth_credentials(provider)
    query = {key: st.query_params.get_all(key) for key in st.query_params if key != _FAILURE}
    link = f"{urlsplit(st.context.url or '').path or '/'}?{urlencode(query, doseq=True)}"
    redirect = ForwardMsg()
    redirect.auth_redirect.url = f"{generate_login_redirect_url(provider)}&{urlencode({'link': link})}"
    enqueue_message(redirect)


def why_it_failed() -> str:
    """Empty unless this tab has come back from a sign-in that failed."""
    return _REASONS.get(st.query_params[_FAILURE], _OTHER_REASON) if _FAILURE in st.query_params else ""


def path_of(route: str) -> str:
    return make_url_path(config.get_option("server.baseUrlPath"), route)


def on_this_server(link: str) -> str:
    """The link, or the front page if it could lead to another site."""
    path, _, query = link.partition("?")
    if not (path and _PAGE.fullmatch(path)):
        return path_of("")
    return f"{path}?{urlencode(parse_qsl(query))}".removesuffix("?")


async def _go_and_keep_link(request: Request, base_url: str) -> Response:
    response = await _go_to_provider(request, base_url)
    link = on_this_server(request.query_params.get("link", ""))
    if "location" not in response.headers:
        return RedirectResponse(_with_failure(link, "unreachable"))
    if state := dict(parse_qsl(urlsplit(response.headers["location"]).query)).get("state"):
        _links[state] = link
    return response


async def _come_back_to_link(request: Request, base_url: str) -> Response:
    answer = request.query_params
    is_awaited = auth_routes._get_provider_by_state(request, answer.get("state"))
    request.state.failure = answer.get("error") or ("unconfirmed" if is_awaited else "expired")
    response = await _come_back(request, base_url)
    # A provider also sends people here after they sign out, with neither.
    if "code" in answer or "error" in answer:
        link = _links.pop(answer.get("state", ""), path_of(""))
        cookies = response.headers.getlist("set-cookie")
        is_signed_in = any(re.match(f'{USER_COOKIE_NAME}=(?!"")', cookie) for cookie in cookies)
        response.headers["location"] = link if is_signed_in else _with_failure(link, request.state.failure)
    return response


def _with_failure(link: str, failure: str) -> str:
    joint = "&" if URL(link).query else "?"
    return f"{link}{joint}{_FAILURE}={failure if failure in _REASONS else 'other'}"


def _client_that_asks(provider: str) -> tuple[Any, str]:
    """Okta leaves `email_verified` to its UserInfo endpoint."""
    client, redirect_uri = _create_client(provider)
    fetch_token = client.authorize_access_token

    async def fetch_token_and_address(request: Request) -> Any:
        try:
            token = await fetch_token(request)
        except Exception as error:
            if (code := getattr(error, "error", None)) in _REASONS:
                request.state.failure = code
            raise
        user = token.get("userinfo")
        if user and not any(claim in user for claim in VERIFYING_CLAIMS):
            user.update(await _address_from_userinfo(client, token))
        return token

    client.authorize_access_token = fetch_token_and_address
    return client, redirect_uri


async def _address_from_userinfo(client: Any, token: Claims) -> Claims:
    """Takes both claims from one answer, so that `email_verified` cannot vouch for a different address."""
    try:
        answer = await client.userinfo(token=token)
    except Exception as error:
        logging.getLogger(__name__).warning("The provider's UserInfo endpoint gave no answer: %r", error)
        return {}
    if answer.get("sub") != token["userinfo"]["sub"] or not {"email", "email_verified"} <= answer.keys():
        return {}
    return {"email": answer["email"], "email_verified": answer["email_verified"]}
