"""The HTTP side: the API, and a second origin that holds artifacts, as GitHub's blob storage does."""

import contextlib
import json
import socket
import threading
import traceback
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.github import description
from tests.support.github.api import actions, code, issues, statuses  # noqa: F401 (each registers its routes)
from tests.support.github.faults import Fault, Faults
from tests.support.github.protocol import ROUTES, Misuse, Refusal, Reply, Request, require

API_VERSION = "2022-11-28"
#: Each server that is listening, by its port.
ORIGINS = {}


def encoded(reply):
    """Its headers and its body."""
    is_json = not isinstance(reply.body, bytes)
    content = json.dumps(reply.body, ensure_ascii=False).encode(errors="replace") if is_json else reply.body
    kind = "application/json; charset=utf-8" if is_json else "application/octet-stream"
    return {"Content-Type": kind, "Content-Length": str(len(content)), **reply.headers}, content


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def _serve(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        reply = self.server.answer(Request(self.command, url.path, query, self.headers, json.loads(content or "null")))
        if isinstance(reply, Reply):
            self._send(reply)
            return
        if reply == "time out":
            self.rfile.read()
        self.close_connection = True

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def _send(self, reply):
        headers, content = encoded(reply)
        headers = {"Date": self.date_time_string(), **headers}
        lines = [f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + content)


class _Origin(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.connections = set()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        ORIGINS[self.server_address[1]] = self
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        del ORIGINS[self.server_address[1]]
        # Shutting a socket down wakes the thread that waits on it.
        for connection in [self.socket, *self.connections]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()


class Server:
    def __init__(self, repo, *, described=True):
        self.repo = repo
        self.faults = Faults(repo.clock)
        #: Every request to the API. Downloads from storage do not count against GitHub's limit, and are not here.
        self.requests = []
        self._violations = []
        self._described = described and description.PATH.exists()
        self._lock = threading.RLock()
        self._api, self._storage = _Origin(self._answer), _Origin(self._download)
        repo.api_url, repo.storage_url = self._api.url, self._storage.url

    def close(self):
        self._api.close()
        self._storage.close()

    def check(self):
        """Fails if anything since the last check broke GitHub's description or limits, on either side."""
        violations, self._violations = self._violations, []
        assert not violations, "\n".join(violations)

    def _answer(self, request):
        request.token = self.repo.tokens.get(request.headers.get("Authorization", "").partition(" ")[2])
        self.requests.append(request)
        return self._despite_faults(request, self._call)

    def _download(self, request):
        return self._despite_faults(request, lambda request: actions.download(self.repo, request))

    def _despite_faults(self, request, serve):
        fault = self.faults.strike(request) or Fault("")
        reply = None
        try:
            if fault.action:
                fault.action()
            if fault.reply is None or fault.after_write:
                with self._lock:
                    reply = serve(request)
                request.took_effect = True
        except Refusal as refusal:
            reply = refusal.reply
            if isinstance(refusal, Misuse):
                self._violations.append(f"{request}: {refusal}")
        except Exception:
            reply = Reply({"message": "Server Error"}, 500)
            self._violations.append(f"{request}: {traceback.format_exc()}")
        reply = fault.reply or reply
        request.status = reply.status if isinstance(reply, Reply) else None
        return reply

    def _call(self, request):
        if request.token is None:
            raise Refusal(401, "Bad credentials")
        if request.headers.get("X-GitHub-Api-Version", API_VERSION) != API_VERSION:
            raise Misuse(f"this server speaks API version {API_VERSION}", 400)
        route, arguments = self._route(request)
        described = self._described and route.template != "/graphql"
        if described and (problems := description.check_request(route, request)):
            raise Misuse("; ".join(problems))
        if "owner" in arguments and f"{arguments.pop('owner')}/{arguments.pop('repo')}" != self.repo.name:
            raise Refusal
        require(request.token, *route.permissions)
        reply = route.serve(self, request, **arguments)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if described:
            self._violations += [f"{request}: {problem}" for problem in description.check_reply(route, reply)]
        return reply

    @staticmethod
    def _route(request):
        for route in ROUTES:
            if (arguments := route.match(request)) is not None:
                return route, arguments
        raise Misuse("the test GitHub has no such route", 404)
