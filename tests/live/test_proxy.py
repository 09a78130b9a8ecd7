"""The proxy between a plain HTTP client and a server that each test scripts."""

import gzip
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from ctxviz import CallLog, CtxvizError, Policy, load, replay, stages
from ctxviz.live.proxy import serving, upstreams
from ctxviz.live.recorder import Body, Manager, ProxiedCall, Recorder
from ctxviz.readers.inputs.content import zstd
from ctxviz.report.verdicts import promised_beside_billed
from tests.live.test_call_log import exchanges, write

POLICY = Policy.preset("batched", window=9000)
REPLY = json.dumps({"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 9}}).encode()
EVENT = b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n'
LONG = [request for request, _ in exchanges(30)][-1]
PATIENCE = 10
CLIENT = httpx.Client(trust_env=False, timeout=PATIENCE)


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received.append(SimpleNamespace(path=self.path, headers=self.headers, body=self.body))
        self.server.answer(self)

    do_GET = do_POST

    def reply(self, body=REPLY, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxied(tmp_path):
    @contextmanager
    def running(answer=Upstream.reply, policy=None):
        with (
            ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server,
            CallLog(tmp_path / "log", policy) as log,
        ):
            server.answer, server.received, warnings = answer, [], []
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            targets = {"URL": httpx.URL(f"http://127.0.0.1:{server.server_port}/v1/?version=2")}
            with serving(targets, Recorder(log, policy, warnings.append), warnings.append) as urls:
                chat = f"{urls['URL']}/chat/completions"
                yield SimpleNamespace(
                    url=urls["URL"], chat=chat, received=server.received, warnings=warnings, log=log
                )
            server.shutdown()

    return running


def open_socket(url, **options):
    return connect(url.replace("http", "ws", 1), proxy=None, **options)


def test_upstreams_are_what_the_variables_held_or_else_the_providers():
    assert list(map(str, upstreams({"ANTHROPIC_BASE_URL": ""}).values())) == [
        "https://api.openai.com/v1",
        "https://api.anthropic.com",
    ]
    assert upstreams({"OPENAI_BASE_URL": "http://localhost:9/x"})["OPENAI_BASE_URL"] == "http://localhost:9/x"
    with pytest.raises(CtxvizError, match="OPENAI_BASE_URL must be"):
        upstreams({"OPENAI_BASE_URL": "localhost:9"})


def test_bytes_and_headers_pass_unchanged_and_only_calls_are_logged(proxied):
    body, packed = json.dumps(LONG, indent=3).encode(), gzip.compress(REPLY)
    headers = {"authorization": "Bearer SECRET", "accept-encoding": "br, gzip"}
    with proxied(lambda server: server.reply(packed, content_encoding="gzip", x_id="SECRET")) as proxy:
        with CLIENT.stream("POST", f"{proxy.chat}?key=SECRET", content=body, headers=headers) as response:
            assert (b"".join(response.iter_raw()), response.headers["x-id"]) == (packed, "SECRET")
        CLIENT.post(f"{proxy.url}/messages/count_tokens", content=body)
        CLIENT.get(f"{proxy.url}/models/a%2Fb")
    call, counting, listing = proxy.received
    assert (call.path, call.body, counting.body) == ("/v1/chat/completions?version=2&key=SECRET", body, body)
    assert (call.headers["authorization"], call.headers["accept-encoding"]) == ("Bearer SECRET", "gzip")
    assert listing.path == "/v1/models/a%2Fb?version=2"
    assert "SECRET" not in proxy.log.path.read_text()
    assert [call.usage.prompt for thread in load(proxy.log.path).threads for call in thread.calls] == [9]


def test_nothing_passes_without_the_secret_or_beyond_the_base_url(proxied):
    with proxied() as proxy:
        address = proxy.url.rpartition("/")[0]
        for url in (f"{address}/v1/models", f"{proxy.url}0/models", f"{proxy.url}/%2e%2e/models", address):
            assert CLIENT.get(url).status_code == 404
        with pytest.raises(InvalidStatus, match="404"):
            open_socket(f"{address}/v1/responses")
    assert proxy.received == []


def test_websockets_pass_through_and_their_responses_calls_are_logged(tmp_path):
    requests, warnings = [], []

    def admit(connection, request):
        requests.append(request)
        if "moved" in request.path:
            refusal = connection.respond(307, "Moved")
            refusal.headers["location"] = "/v1/responses"
            return refusal
        return None

    def answer(connection):
        for number, message in enumerate(connection):
            if isinstance(message, bytes):
                connection.send(message)
                connection.close(4001, "Bye")
                return
            said = [
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}
            ]
            response = {"id": f"r{number}", "output": said, "usage": {"input_tokens": 9 + 20 * number}}
            connection.send(json.dumps({"type": "response.completed", "response": response}))

    with serve(answer, "127.0.0.1", 0, process_request=admit) as server, CallLog(tmp_path / "log") as log:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        targets = {"URL": httpx.URL(f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1")}
        with serving(targets, Recorder(log, None, warnings.append), warnings.append) as urls:
            with open_socket(f"{urls['URL']}/responses", additional_headers={"api-key": "SECRET"}) as calls:
                for chain in ({}, {"previous_response_id": "r0"}):
                    calls.send(
                        json.dumps({"type": "response.create", "model": "gpt-5.2", "input": "Go"} | chain)
                    )
                    assert "Hi" in calls.recv(PATIENCE)
            assert warnings == []
            with open_socket(f"{urls['URL']}/realtime") as audio:
                audio.send(b"\xff")
                assert audio.recv(PATIENCE) == b"\xff"
                with pytest.raises(ConnectionClosed, match=r"4001.*Bye"):
                    audio.recv(PATIENCE)
            assert "not in the log" in warnings[0]
            # The agent follows the redirect itself, to an address that lacks the secret.
            with pytest.raises(InvalidStatus, match="404"):
                open_socket(f"{urls['URL']}/moved")
    assert [each.path for each in requests] == ["/v1/responses", "/v1/realtime", "/v1/moved"]
    assert requests[0].headers["api-key"] == "SECRET" and "SECRET" not in log.path.read_text()
    assert [[call.usage.prompt for call in each.calls] for each in load(log.path).threads] == [[9, 29]]


def test_a_stream_is_not_held_back_and_ends_when_the_agent_leaves(proxied):
    was_closed = threading.Event()

    def answer(server):
        server.reply(EVENT)
        server.connection.settimeout(PATIENCE)
        if server.connection.recv(1) == b"":
            was_closed.set()

    with proxied(answer) as proxy:
        with CLIENT.stream("POST", proxy.chat, json=LONG) as response:
            assert next(response.iter_raw()) == EVENT
        assert was_closed.wait(PATIENCE)
    assert load(proxy.log.path).threads[0].calls[0].reply[0].text == "Hi"


def test_failures_reach_the_agent_and_nothing_is_sent_twice(proxied):
    answers = iter(
        [
            lambda server: server.reply(b"{}", 429, retry_after="3"),
            lambda server: server.reply(b"", 307, location="/v1/elsewhere"),
            lambda server: server.connection.shutdown(socket.SHUT_RDWR),
            lambda server: server.reply(EVENT, content_length="999"),
            Upstream.reply,
        ]
    )
    with proxied(lambda server: next(answers)(server), POLICY) as proxy:
        limited, moved, dropped = (CLIENT.post(proxy.chat, json=LONG) for _ in range(3))
        with pytest.raises(httpx.RemoteProtocolError):
            CLIENT.post(proxy.chat, json=LONG)
        CLIENT.post(proxy.chat, json=LONG)
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "3")
    assert (moved.status_code, dropped.status_code) == (307, 502)
    (sent,) = {each.body for each in proxy.received}
    assert len(proxy.received) == 5 and len(sent) < len(json.dumps(LONG)) / 2
    threads = load(proxy.log.path).threads
    assert (sum(len(each.calls) for each in threads), sum(len(each.events) for each in threads)) == (2, 2)


def test_what_a_policy_cannot_manage_goes_as_it_came(proxied):
    asked = [{"role": "user", "content": "word " * 20_000}]
    bodies = [
        ("responses", json.dumps({"model": "gpt-4o", "input": asked, "previous_response_id": "r"})),
        ("responses", json.dumps({"model": "gpt-4o", "input": asked, "conversation": "c"})),
        ("chat/completions", json.dumps({"model": "gpt-4o", "messages": [7]})),
        ("chat/completions", "{not json"),
    ]
    with proxied(policy=POLICY) as proxy:
        for path, body in bodies:
            assert CLIENT.post(f"{proxy.url}/{path}", content=body).content == REPLY
    assert [each.body.decode() for each in proxy.received] == [body for _, body in bodies]
    assert sum("the original request was sent" in warning for warning in proxy.warnings) == 2


def test_a_packed_request_is_managed(proxied):
    with proxied(policy=POLICY) as proxy:
        body = zstd.compress(json.dumps(LONG).encode())
        CLIENT.post(proxy.chat, content=body, headers={"content-encoding": "zstd"})
    (received,) = proxy.received
    assert "content-encoding" not in received.headers
    assert len(str(json.loads(received.body))) < len(str(LONG)) / 2


def test_a_log_that_cannot_be_written_stops_no_call(proxied):
    with proxied() as proxy:
        proxy.log.close()
        assert CLIENT.post(proxy.chat, json=LONG).content == REPLY
    assert "a call is missing from the log" in proxy.warnings[0]


def test_other_conversations_and_forks_change_nothing_in_a_conversation():
    alone, shared = Manager(POLICY), Manager(POLICY)
    for (request, _), (other, _) in zip(exchanges(20), exchanges(20, "b"), strict=True):
        assert shared.manage(request, "chat").body == alone.manage(request, "chat").body
        shared.manage(other, "chat")
        fork = [*request["messages"], {"role": "assistant", "content": "Aside."}]
        shared.manage(request | {"messages": [*fork, {"role": "user", "content": "Go on."}]}, "chat")


def test_usage_counts_though_the_next_request_overtakes_the_end_of_its_reply(tmp_path):
    with CallLog(tmp_path / "log") as log:
        recorder, sent = Recorder(log, POLICY, pytest.fail), []
        for request, _ in exchanges(3):
            call = ProxiedCall("chat", Body([json.dumps(request).encode()]))
            sent.append(recorder.rewrite(call))
            usage = {"prompt_tokens": 1500 * len(request["messages"])}
            call.reply.chunks.append(json.dumps({"choices": [], "usage": usage}).encode())
    # By the estimates, all three would fit as they are.
    assert sent[0] is None and sent[-1]


def test_an_agent_that_drops_its_old_messages_keeps_its_policy():
    manager, assemblers = Manager(POLICY), set()
    for request, _ in exchanges(20):
        system, task, *rest = request["messages"]
        assemblers.add(manager.manage(request | {"messages": [system, task, *rest[-12:]]}, "chat").assembler)
    assert len(assemblers) == 1


def test_conversations_that_open_with_the_same_examples_stay_apart():
    manager, assemblers = Manager(POLICY), {"a": set(), "b": set()}
    examples = [{"role": "user", "content": "One and one?"}, {"role": "assistant", "content": "Two."}]
    for pair in zip(exchanges(4, "a"), exchanges(4, "b"), strict=True):
        for found, (request, _) in zip(assemblers.values(), pair, strict=True):
            found.add(
                manager.manage(request | {"messages": examples + request["messages"][1:]}, "chat").assembler
            )
    assert len(assemblers["a"]) == len(assemblers["b"]) == 1 and assemblers["a"] != assemblers["b"]


def test_codexs_request_to_compact_fits_the_window_and_ends_with_its_trigger():
    history, trigger = [{"role": "user", "content": "Audit."}], {"type": "compaction_trigger"}
    for number in range(9):
        history.append({"type": "function_call", "call_id": f"c{number}", "name": "read", "arguments": "{}"})
        history.append({"type": "function_call_output", "call_id": f"c{number}", "output": "word " * 1500})
    manager = Manager(POLICY.with_stage(stages.Sandwich(instruction="Be exact.")))
    sent = manager.manage({"model": "gpt-5.2", "input": [*history, trigger]}, "responses").body["input"]
    assert sent[-1] == trigger and str(sent).count("word") < POLICY.window / 2


def test_a_policy_that_cannot_be_read_costs_only_the_promise(tmp_path):
    write(path := tmp_path / "log", exchanges(2), POLICY)
    assert "no call has a billed cost" in promised_beside_billed(replay(load(path)).threads)
    path.write_text(path.read_text().replace("format = 1", "format = 9"))
    result = replay(load(path))
    assert not promised_beside_billed(result.threads) and "needs a newer ctxviz" in result.warnings[0]
