"""Starts the server for the `ctxviz` command."""

import errno
import gc
import logging
import socket
import tomllib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit import config as streamlit_config
from streamlit.web.bootstrap import load_config_options

from ctxviz.errors import with_formats_once
from ctxviz.model import CtxvizError
from ctxviz.ui import access, catalog, oidc, sign_in
from ctxviz.ui.main import forbid_address_lookups, main

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""At Python's default of 700, a third of the time to open a large log goes on searching it for cycles."""
_DOWNLOAD_LOGGER = "streamlit.runtime.backend_operation_handler"


def launch(
    paths: Sequence[Path],
    *,
    stored: Sequence[str] = (),
    host: str | None,
    port: int | None,
    open_browser: bool,
    model: str | None,
    on_skip: Callable[[str], object],
) -> None:
    """Raises CtxvizError, before anything listens, if the server would be unsafe or of no use."""
    _set_up_process()
    settings = catalog.bundled(".streamlit/config.toml").read_text(encoding="utf-8")
    config = dict(_flattened(tomllib.loads(settings)))
    given = {"server.address": host, "server.port": port, "server.headless": not open_browser or None}
    config |= {name: value for name, value in given.items() if value is not None}
    load_config_options(config)
    team = access.current_team()
    if team and paths:
        raise CtxvizError("a team's server opens no files by path: store them with `ctxviz import PATH`")
    if team:
        # A proxy and the redirect URI rely on the port, so Streamlit must not move on to the next one.
        port = config["server.port"] = st.get_option("server.port")
    _check_address(config["server.address"], port or 0)
    for line in with_formats_once(f"Skipped {error}" for error in catalog.open_at_start(paths, model)):
        on_skip(line)
    catalog.stored_at_start[:] = stored
    st.App(main, lifespan=guarded, middleware=sign_in.MIDDLEWARE).run(config=config)


@asynccontextmanager
async def guarded(_: object) -> AsyncIterator[None]:
    """What must hold before the first request, also under `streamlit run`."""
    _set_up_process()
    oidc.wrap_streamlits_routes()
    try:
        team = access.current_team()
    except access.AccessError:
        team = None  # Every page shows the refusal.
    if team:
        access.keep_requiring_sign_in()
        # A proxy that rewrites the Host header leaves the public address in Origin.
        streamlit_config.set_option("server.corsAllowedOrigins", [team.redirect_uri])
    streamlit_config.set_option("server.allowedHosts", allowed_hosts(st.get_option("server.address"), team))
    yield


def allowed_hosts(address: str | None, team: access.Team | None) -> list[str]:
    """Any other Host header is refused, or a web page could reach the server through DNS rebinding."""
    if team and not access.is_loopback(address):
        return [team.host]
    return [*_LOOPBACK_NAMES, *filter(None, [address, team.host if team else None])]


def _set_up_process() -> None:
    """The dashboard owns its process, so it may change what a library must leave alone."""
    forbid_address_lookups()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    logging.getLogger(_DOWNLOAD_LOGGER).addFilter(_shorten_refusal)


def _shorten_refusal(record: logging.LogRecord) -> bool:
    """A download can only be refused by raising, which Streamlit would log as a crash."""
    error = record.exc_info[1] if record.exc_info else None
    if error and isinstance(error.__cause__, CtxvizError):
        record.msg, record.args, record.exc_info = "A download was refused: %s", (error.__cause__,), None
    return True


def _check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CtxvizError(f"port {port} is in use; choose another with --port") from None
        raise CtxvizError(f"cannot listen on {host}: {str(error.strerror).partition(' (')[0]}") from None


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
