"""An HTTP proxy on loopback, between one agent and the providers that it would have called."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager, suppress
from urllib.parse import unquote_to_bytes

import httpx
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from ctxviz.live.recorder import ENCODINGS, Body, ProxiedCall, Recorder
from ctxviz.live.sockets import SocketCalls, relay_socket
from ctxviz.model import CtxvizError

PROVIDERS = {
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
}
"""The variables that the SDKs read, and where they go if one is not set."""

_LOOPBACK = "127.0.0.1"
_DIALECTS = {"/chat/completions": "chat", "/responses": "responses", "/v1/messages": "anthropic"}
"""By the end of the path. Assistants have a `/messages` too, which asks no model."""
_ONE_HOP = frozenset(
    b"""connection keep-alive proxy-authenticate proxy-authorization
    te trailer transfer-encoding upgrade""".split()
)
"""Headers about one connection, which a proxy does not pass on (RFC 9110)."""
_IDLE_SECONDS = 24 * 3600
"""Clients close idle connections first, so that no request meets one that is just being closed."""

_LARGEST_MESSAGE = 2**30

Headers = list[tuple[bytes, bytes]]


def upstreams(environment: Mapping[str, str]) -> dict[str, httpx.URL]:
    """By variable: where an agent with this environment would send its calls."""
    found = {}
    for variable, default in PROVIDERS.items():
        with suppress(httpx.InvalidURL):
            url = httpx.URL(environment.get(variable) or default)
            if url.scheme in ("http", "https") and url.host:
                found[variable] = url
        if variable not in found:
            raise CtxvizError(f"{variable} must be an address that starts with http:// or https://")
    return found


@contextmanager
def serving(
    targets: dict[str, httpx.URL], recorder: Recorder, warn: Callable[[str], None]
) -> Iterator[dict[str, str]]:
    """Runs the proxy, and gives the base URL for each variable. Afterwards every call is in the log."""
    # With the protocol named, asyncio sends each chunk at once instead of waiting to fill a packet.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    with listener, ThreadPoolExecutor(1) as worker:
        listener.bind((_LOOPBACK, 0))
        listener.listen()
        by_secret = {secrets.token_hex(16): variable for variable in targets}
        proxy = _Proxy({secret: targets[name] for secret, name in by_secret.items()}, recorder, worker, warn)
        config = uvicorn.Config(
            proxy,
            ws="websockets-sansio",
            ws_max_size=_LARGEST_MESSAGE,
            ws_ping_interval=None,
            lifespan="off",
            log_config=None,
            log_level="critical",
            server_header=False,
            date_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)

        async def serve() -> None:
            async with proxy.client:
                await server.serve([listener])

        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=lambda: asyncio.run(serve()))
        thread.start()
        try:
            yield {variable: f"{address}/{secret}" for secret, variable in by_secret.items()}
        finally:
            server.should_exit = True
            thread.join()


class _Proxy:
    """An ASGI application. The recorder works in another thread, so that streams go on meanwhile."""

    def __init__(
        self,
        targets: dict[str, httpx.URL],
        recorder: Recorder,
        worker: ThreadPoolExecutor,
        warn: Callable[[str], None],
    ) -> None:
        """`targets` is by secret, which is the first part of a request's path."""
        self._targets, self._recorder, self._worker, self._warn = targets, recorder, worker, warn
        # Timeouts, retries and redirects are the agent's own business.
        self.client = httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        url = self._target(scope["raw_path"], scope["query_string"])
        if url is None:
            await _error(404, "this is not the base URL of this run")(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._forward_socket(WebSocket(scope, receive, send), url, send)
        else:
            with suppress(ClientDisconnect):
                await self._forward(Request(scope, receive), url, send)

    async def _forward_socket(self, agent: WebSocket, url: httpx.URL, send: Send) -> None:
        calls = None
        if _dialect_at(url) == "responses":
            calls = SocketCalls(lambda call: self._worker.submit(self._recorder.finish, call))
        else:
            self._warn("a WebSocket that is not for the Responses API was passed on, and is not in the log")
        try:
            await relay_socket(agent, url, httpx.Headers(_end_to_end(agent.headers.raw, b"host")), calls)
        except ConnectionError as error:
            self._warn(problem := f"no reply from {url.host} ({error})")
            await _error(502, problem)(agent.scope, agent.receive, send)

    def _target(self, path: bytes, query: bytes) -> httpx.URL | None:
        given, slash, rest = path.removeprefix(b"/").partition(b"/")
        bases = (
            url for secret, url in self._targets.items() if secrets.compare_digest(secret.encode(), given)
        )
        base = next(bases, None)
        if base is None or b".." in unquote_to_bytes(rest).split(b"/"):
            return None
        base_path, _, base_query = base.raw_path.partition(b"?")
        query = b"&".join(filter(None, (base_query, query)))
        whole_path = (base_path.rstrip(b"/") + slash + rest) or b"/"
        return base.copy_with(raw_path=whole_path + (b"?" + query if query else b""))

    async def _forward(self, request: Request, url: httpx.URL, send: Send) -> None:
        body = await request.body()
        headers = httpx.Headers(_end_to_end(request.headers.raw, b"host", b"expect"))
        dialect = _dialect_at(url) if request.method == "POST" else None
        call = ProxiedCall(dialect, Body([body], _encoding(headers))) if dialect else None
        if call:
            headers["accept-encoding"] = _readable(headers.get("accept-encoding", ""))
        if call and self._recorder.manager:
            rewritten = await asyncio.wrap_future(self._worker.submit(self._recorder.rewrite, call))
            if rewritten:
                body, headers["content-length"] = rewritten, str(len(rewritten))
                headers.pop("content-encoding", None)
        outgoing = httpx.Request(request.method, url, headers=headers, content=body)
        relay = asyncio.ensure_future(self._relay(outgoing, call, request, send))
        # This ends when the reply is whole or the agent has left. Then the provider should stop writing.
        leaving = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait((relay, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            relay.cancel()
            leaving.cancel()
            if call:
                self._worker.submit(self._recorder.finish, call)

    async def _relay(
        self, outgoing: httpx.Request, call: ProxiedCall | None, request: Request, send: Send
    ) -> None:
        try:
            response = await self.client.send(outgoing, stream=True)
        except httpx.HTTPError as error:
            problem = f"no reply from {outgoing.url.host} ({type(error).__name__})"
            self._warn(problem)
            if call:
                call.status = 502
            await _error(502, problem)(request.scope, request.receive, send)
            return
        if call:
            call.status, call.reply.encoding = response.status_code, _encoding(response.headers)
        # A reply that breaks off is left unfinished, so that the agent sees it break too.
        with suppress(httpx.HTTPError):
            async with aclosing(response):
                headers = _end_to_end(response.headers.raw)
                await send(
                    {"type": "http.response.start", "status": response.status_code, "headers": headers}
                )
                async for chunk in response.aiter_raw():
                    if call:
                        call.reply.chunks.append(chunk)
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})


def _dialect_at(url: httpx.URL) -> str | None:
    return next((name for ending, name in _DIALECTS.items() if url.path.rstrip("/").endswith(ending)), None)


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], *others: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _ONE_HOP.union(others)]


def _encoding(headers: httpx.Headers) -> str:
    return str(headers.get("content-encoding", "identity")).lower()


def _readable(accepted: str) -> str:
    """Of the encodings that the agent accepts, those that the log's writer can read too."""
    offers = (offer.strip() for offer in accepted.split(","))
    return ", ".join(offer for offer in offers if offer.partition(";")[0] in ENCODINGS) or "identity"


def _error(status: int, message: str) -> JSONResponse:
    """In a shape that both providers' SDKs show."""
    return JSONResponse(
        {"type": "error", "error": {"type": "api_error", "message": f"ctxviz: {message}"}}, status
    )
