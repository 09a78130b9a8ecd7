"""A local stand-in for both providers' APIs. It reads files for a while, and refuses an invalid prompt."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from typing import Any

FILES_TO_READ = 12
_numbers = {"/v1/chat/completions": count(1), "/v1/messages": count(1)}


def _chat_reply(number: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": "All read."}
    if number <= FILES_TO_READ:
        function = {"name": "read_file", "arguments": json.dumps({"path": f"part_{number}.py"})}
        calls = [{"id": f"tool_{number}", "type": "function", "function": function}]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
    return {"id": f"reply_{number}", "choices": [{"index": 0, "message": message}]}


def _messages_reply(number: int) -> dict[str, Any]:
    part: dict[str, Any] = {"type": "text", "text": "All read."}
    if number <= FILES_TO_READ:
        part = {
            "type": "tool_use",
            "id": f"tool_{number}",
            "name": "read_file",
            "input": {"path": f"part_{number}.py"},
        }
    return {"id": f"reply_{number}", "type": "message", "role": "assistant", "content": [part]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        ids = re.findall(r'"(tool_\d+)"', request)
        is_valid = all(ids.count(each) == 2 for each in ids)
        reply = _messages_reply if self.path == "/v1/messages" else _chat_reply
        body = reply(next(_numbers[self.path])) if is_valid else {"error": "a tool call or result is alone"}
        size = "input_tokens" if self.path == "/v1/messages" else "prompt_tokens"
        body["usage"] = {size: len(request) // 4}
        self.send_response(200 if is_valid else 400)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def mock_provider() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
