"""Hands the bot's requests to the test server without a socket, for runs of thousands of conversations."""

import json
from contextlib import contextmanager
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import httpx
import requests
from github.Requester import Requester

from tests.support.github.protocol import Reply, Request
from tests.support.github.server import ORIGINS, encoded


def _answer(port, method, url, headers, content):
    """The status, headers and body; or None, where the server hangs up."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    reply = ORIGINS[port].answer(Request(method, parts.path, query, headers, json.loads(content or "null")))
    return (reply.status, *encoded(reply)) if isinstance(reply, Reply) else None


class _Connection:
    """What PyGithub expects of a connection, and of its response."""

    def __init__(self, host, port, **_):
        self.host, self.port = host, port

    def request(self, verb, url, content, headers, stream=False):
        if not (answer := _answer(self.port, verb, url, headers, content)):
            raise requests.ConnectionError
        self.status, self._headers, self._content = answer

    def getresponse(self):
        return self

    def getheaders(self):
        return self._headers.items()

    def read(self):
        return self._content.decode()

    def close(self):
        pass


def _download(request):
    if not (answer := _answer(request.url.port, request.method, str(request.url), request.headers, None)):
        raise httpx.ReadError("hung up")
    status, headers, content = answer
    return httpx.Response(status, headers=headers, content=content)


@contextmanager
def without_sockets():
    Requester.injectConnectionClasses(_Connection, _Connection)
    try:
        with (
            httpx.Client(transport=httpx.MockTransport(_download)) as client,
            mock.patch("httpx.stream", client.stream),
        ):
            yield
    finally:
        Requester.resetConnectionClasses()
