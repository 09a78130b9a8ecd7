"""An OIDC provider on loopback, at which a test signs in as anyone it likes."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, provider = urlsplit(self.path), self.server
        asked = dict(parse_qsl(url.query))
        provider.asked.append(url.path)
        if url.path == "/authorize":
            now = int(time.time())
            token = {"iss": provider.url, "aud": asked["client_id"], "sub": "1", "nonce": asked["nonce"]}
            provider.grants[asked["state"]] = token | {"iat": now, "exp": now + 600} | provider.claims
            answer = urlencode({"code": asked["state"], "state": asked["state"]} | provider.answer)
            self.send_response(302)
            self.send_header("Location", f"{asked['redirect_uri']}?{answer}")
            self.end_headers()
        elif url.path == "/keys":
            self._send({"keys": [provider.key.as_dict(private=False)]})
        elif url.path == "/userinfo":
            if provider.userinfo and self.headers["Authorization"] == "Bearer access":
                self._send({"sub": "1"} | provider.userinfo)
            else:
                self.send_error(401)
        else:
            places = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            places["userinfo_endpoint"] = "userinfo"
            self._send({"issuer": provider.url} | {k: f"{provider.url}/{v}" for k, v in places.items()})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.server.token_error:
            self._send({"error": self.server.token_error}, 401)
            return
        token = jwt.encode(
            {"alg": "RS256", "kid": "1"}, self.server.grants.pop(form["code"]), self.server.key
        )
        self._send({"access_token": "access", "token_type": "Bearer", "id_token": token})

    def _send(self, value, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@contextmanager
def oidc_provider():
    """Whoever signs in gets its `claims` in the ID token, and its `userinfo` on request.

    Its `answer` is added to the way back, and a `token_error` refuses the code.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as provider:
        provider.url = f"http://127.0.0.1:{provider.server_port}"
        provider.key = RSAKey.generate_key(2048, {"kid": "1"})
        provider.claims, provider.userinfo, provider.grants, provider.asked = {}, {}, {}, []
        provider.answer, provider.token_error = {}, ""
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.shutdown()
