"""Passes an agent's WebSocket through to its provider, and picks out the Responses calls that it carries."""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import httpx
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode
from websockets.typing import Subprotocol

from ctxviz.dialects.decoding import as_json
from ctxviz.live.recorder import Body, ProxiedCall

_OWN_HEADERS = re.compile(
    r"sec-websocket-.*|connection|upgrade|content-length|transfer-encoding", re.IGNORECASE
)
"""Each of the two connections has its own handshake."""
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """A redirect is the agent's own business, and could lead to another host."""
        return exc


class SocketCalls:
    """The calls on one connection, which the provider answers in order. `finish` gets each as it ends."""

    def __init__(self, finish: Callable[[ProxiedCall], object]) -> None:
        self._finish = finish
        self._waiting: deque[ProxiedCall] = deque()

    def asked(self, message: bytes) -> None:
        if (event := as_json(message.decode(errors="replace"))).get("type") == "response.create":
            self._waiting.append(ProxiedCall("responses", Body([message]), asked=event))

    def answered(self, message: bytes) -> None:
        if self._waiting:
            self._waiting[0].reply.chunks.append(b"data: %b\n\n" % message.replace(b"\n", b" "))
            if (kind := as_json(message.decode(errors="replace")).get("type")) in _ENDINGS:
                self._waiting[0].status = 400 if kind == "error" else 200
                self._finish(self._waiting.popleft())

    def close(self) -> None:
        while self._waiting:
            self._finish(self._waiting.popleft())


async def relay_socket(
    agent: WebSocket, url: httpx.URL, headers: httpx.Headers, calls: SocketCalls | None
) -> None:
    """Raises `ConnectionError`, with the agent still unanswered, if the provider gives no reply."""
    try:
        provider = await _Connect(
            str(url.copy_with(scheme=url.scheme.replace("http", "ws"))),
            additional_headers=[
                pair for pair in headers.multi_items() if not _OWN_HEADERS.fullmatch(pair[0])
            ],
            subprotocols=list(map(Subprotocol, agent.scope["subprotocols"])) or None,
            user_agent_header=None,
            open_timeout=None,
            ping_interval=None,
            max_size=None,
        )
    except InvalidStatus as refusal:
        reply = refusal.response
        passed = {
            name: value for name, value in reply.headers.raw_items() if not _OWN_HEADERS.fullmatch(name)
        }
        await agent.send_denial_response(Response(bytes(reply.body), reply.status_code, passed))
        return
    except (OSError, WebSocketException) as error:
        raise ConnectionError(type(error).__name__) from None
    async with provider:
        pairs = provider.response.headers.raw_items() if provider.response else ()
        answer = [
            (n.lower().encode(), v.encode("latin-1")) for n, v in pairs if not _OWN_HEADERS.fullmatch(n)
        ]
        await agent.accept(provider.subprotocol, answer)
        try:
            await asyncio.gather(_to_provider(agent, provider, calls), _to_agent(provider, agent, calls))
        finally:
            if calls:
                calls.close()


async def _to_provider(agent: WebSocket, provider: ClientConnection, calls: SocketCalls | None) -> None:
    with suppress(ConnectionClosed):
        while (event := await agent.receive())["type"] == "websocket.receive":
            text = event.get("text")
            if calls and text:
                calls.asked(text.encode())
            await provider.send(event["bytes"] if text is None else text)
        await provider.close(_sendable(event.get("code")), event.get("reason") or "")


async def _to_agent(provider: ClientConnection, agent: WebSocket, calls: SocketCalls | None) -> None:
    # Starlette raises a RuntimeError for a socket that the agent has closed.
    with suppress(WebSocketDisconnect, RuntimeError):
        with suppress(ConnectionClosed):
            async for message in provider:
                if calls and isinstance(message, str):
                    calls.answered(message.encode())
                await (agent.send_text(message) if isinstance(message, str) else agent.send_bytes(message))
        await agent.close(_sendable(provider.close_code), provider.close_reason)


def _sendable(code: int | None) -> int:
    """Some codes only describe how a connection ended, and may not be sent."""
    return code if code and (code in EXTERNAL_CLOSE_CODES or code >= 3000) else CloseCode.GOING_AWAY
