"""Requests, replies, routes and paging."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlencode

REPOSITORY = "/repos/{owner}/{repo}"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Mapping
    body: Any
    #: The rest is filled in while it is served.
    token: Any = None
    #: What the client got, None for no reply; a request can have taken effect whatever that was.
    status: int | None = None
    took_effect: bool = False

    def __str__(self):
        return f"{self.method} {self.path}" + (f"?{urlencode(self.query)}" if self.query else "")

    @property
    def is_page(self):
        """Whether it only continues a list."""
        return self.query.get("page", "1") != "1" or "after" in self.query


@dataclass
class Reply:
    #: JSON data, or bytes.
    body: Any = None
    status: int = 200
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status=404, message="Not Found"):
        super().__init__(message)
        self.reply = Reply({"message": message, "documentation_url": "", "status": str(status)}, status)


class Misuse(Refusal):
    """A request that no correct client sends. It is refused, and fails the test whatever the client makes of that."""

    def __init__(self, message, status=422):
        super().__init__(status, message)


@dataclass
class Route:
    method: str
    #: As GitHub's description spells it.
    template: str
    #: Any one of these lets a token in, such as "issues:write"; none is needed if there are none.
    permissions: tuple
    serve: Callable

    def __post_init__(self):
        def group(match):
            name = match[1]
            return f"(?P<{name}>{'.+' if name in ('ref', 'path', 'branch', 'basehead', 'tree_sha') else '[^/]+'})"

        self._pattern = re.compile(re.sub(r"\{(\w+)\}", group, self.template))

    def match(self, request):
        found = request.method == self.method and self._pattern.fullmatch(request.path)
        return {name: unquote(value) for name, value in found.groupdict().items()} if found else None


ROUTES = []


def route(method, path, *permissions, under=REPOSITORY):
    def register(serve):
        ROUTES.append(Route(method, under + path, permissions, serve))
        return serve

    return register


def lookup(table, key):
    if not key.isdigit() or int(key) not in table:
        raise Refusal
    return table[int(key)]


def require(token, *permissions):
    wanted = [permission.split(":") for permission in permissions]
    if wanted and not any(token.permissions.get(scope) in (level, "write") for scope, level in wanted):
        raise Refusal(403, "Resource not accessible by integration")


def page(repo, request, items, show, *, key=None, cursor=False):
    """One page of a list, with its Link header. With `key` the list comes inside an object, beside its count."""
    size = min(int(request.query.get("per_page", 30)), 100)
    parameter = "after" if cursor else "page"
    number, last = int(request.query.get(parameter, 1)), max(1, -(-len(items) // size))
    links = {"prev": number - 1, "first": 1} if number > 1 and not cursor else {}
    if number < last:
        links |= {"next": number + 1} if cursor else {"next": number + 1, "last": last}
    link = ", ".join(
        f'<{repo.api_url}{request.path}?{urlencode({**request.query, parameter: target})}>; rel="{relation}"'
        for relation, target in links.items()
    )
    shown = [show(item) for item in items[(number - 1) * size : number * size]]
    return Reply({"total_count": len(items), key: shown} if key else shown, headers={"Link": link} if link else {})
