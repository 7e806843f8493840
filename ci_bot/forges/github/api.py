"""Sends requests to GitHub's REST API. It retries for a limited time, and never lets a write happen twice."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, Self, TypeVar
from urllib.parse import urlencode

import httpx
import requests
from github import Auth, Github, GithubException
from pydantic import BaseModel, ValidationError

from ci_bot.errors import EnvironmentFault, quoted

API_VERSION = "2022-11-28"
PAGE_SIZE = 100
MAX_ENTRIES = 10_000
ATTEMPTS = 4
#: GitHub asks clients to wait this long after a rate limit that names no time.
_UNNAMED_LIMIT_SECONDS = 60
_PAUSES_FOR_LAG = (1, 2, 4)
_LATER_PAUSES_FOR_LAG = 10

Payload = TypeVar("Payload", bound=BaseModel)
Value = TypeVar("Value")

_log = logging.getLogger(__name__)


class ApiError(EnvironmentFault):
    """A request to GitHub failed. `status` is the HTTP status, if GitHub refused the request for good."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class GitHubUnavailable(ApiError):
    """GitHub answered with a 5xx, or not at all, for as long as the bot tried."""


class _TemporaryFault(ApiError):
    """A fault that may pass, such as a rate limit, a 5xx or a timeout."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        #: The seconds to wait. Only a rate limit has them, and then the request is known not to have been carried out.
        self.wait = wait


class ignoring_status:
    """Like `contextlib.suppress`, for answers of GitHub with these statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        return isinstance(error, ApiError) and error.status in self._statuses


def parsed(model: type[Payload], data: object) -> Payload:
    try:
        return model.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise ApiError(
            f"GitHub sent a {model.__name__} that the bot cannot read: {error['loc']}: {error['msg']}."
        ) from None


def _seconds(environ: Mapping[str, str], name: str, default: float) -> float:
    text = environ.get(name) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise EnvironmentFault(f"{name} is {quoted(text)}. Set it to a number of seconds.")
    return float(text)


@dataclass
class GitHubApi:
    """The API of one repository. Every path is taken to be below `/repos/OWNER/NAME`."""

    client: Github
    url: str
    graphql_url: str
    token: str
    timeout: float
    #: The seconds that this process may spend waiting, in all. With zero, it tries again without waiting.
    patience: float
    waited: float = 0
    #: If set, a 5xx or a timeout ends a request at once. That suits a caller which has a lighter request to try.
    is_hasty: bool = False

    @classmethod
    def connect(cls, environ: Mapping[str, str], repository: str) -> Self:
        token = environ.get("GITHUB_TOKEN", "").strip()
        if not token:
            raise EnvironmentFault("GITHUB_TOKEN is not set. Pass the workflow's token to this step.")
        base = (environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        timeout = _seconds(environ, "CI_BOT_HTTP_TIMEOUT", 20)
        client = Github(
            auth=Auth.Token(token),
            base_url=base,
            timeout=max(round(timeout), 1),
            lazy=True,
            # By default PyGithub sends a POST again, and sleeps between requests.
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        graphql_url = environ.get("GITHUB_GRAPHQL_URL") or f"{base}/graphql"
        return cls(
            client, f"{base}/repos/{repository}", graphql_url, token, timeout, _seconds(environ, "CI_BOT_PATIENCE", 90)
        )

    def either(self, usual: Callable[[Self], Value], lighter: Callable[[Self], Value]) -> Value:
        """Tries `usual` once, and then `lighter`. Some answers are too large for GitHub, however often it is asked."""
        hasty = replace(self, is_hasty=True)
        try:
            return usual(hasty)
        except ApiError as error:
            if not isinstance(error, GitHubUnavailable) and error.status != 422:
                raise
        finally:
            self.waited = hasty.waited
        return lighter(self)

    def get(self, model: type[Payload], path: str, **query: str | int) -> Payload:
        return parsed(model, self.get_json(path, **query))

    def get_json(self, path: str, **query: str | int) -> Any:
        return self._persist(lambda: self._send("GET", self.url + path, query))[1]

    def pages(
        self, model: type[Payload], path: str, key: str | None = None, /, **query: str | int
    ) -> Iterator[Payload]:
        """Each item of a paged list, which may lie under `key`. A page is fetched only when it is reached."""
        for page in range(1, MAX_ENTRIES // int(query.setdefault("per_page", PAGE_SIZE)) + 1):
            asked = {**query, **({"page": page} if page > 1 else {})}
            headers, data = self._persist(partial(self._send, "GET", self.url + path, asked))
            items = data.get(key) if key and isinstance(data, dict) else data
            if not isinstance(items, list):
                raise ApiError(f"GitHub answered GET {path} with something that is not a list.")
            yield from (parsed(model, item) for item in items)
            if 'rel="next"' not in headers.get("link", ""):
                return
        raise ApiError(f"GitHub lists more than {MAX_ENTRIES} entries at {path}, which is more than the bot reads.")

    def write(
        self, method: str, path: str, body: object = None, *, has_landed: Callable[[], bool] = lambda: False
    ) -> Any:
        """After a timeout or a 5xx, the write may or may not have happened. `has_landed` looks before it is sent again.

        Leave `has_landed` out only for a write that does no harm if it happens twice.
        """
        done = self._persist(
            lambda: self._send(method, self.url + path, body=body), has_landed, (dict[str, Any](), None)
        )
        return done[1]

    def graphql(self, query: str, **variables: str) -> None:
        self._send("POST", self.graphql_url, body={"query": query, "variables": variables})

    def download(self, path: str, limit: int) -> bytes:
        """This uses httpx, because PyGithub refuses a redirect to another host. httpx sends no token to that host."""
        return self._persist(lambda: self._stream(path, limit))

    def pause(self, seconds: float) -> bool:
        """Sleeps. If the patience that is left is less than that, it returns False at once."""
        if self.patience and self.waited + seconds > self.patience:
            return False
        _log.debug("Waiting %.0f s before asking GitHub again.", seconds)
        self.waited += seconds
        time.sleep(seconds if self.patience else 0)
        return True

    def pauses(self, *, patient: bool) -> Iterator[None]:
        for seconds in _PAUSES_FOR_LAG:
            if self.pause(seconds):
                yield
        while patient and (left := self.patience - self.waited) > 0.01:
            self.pause(min(_LATER_PAUSES_FOR_LAG, left - 0.001))
            yield

    def _persist(
        self, send: Callable[[], Value], has_landed: Callable[[], bool] = lambda: False, unseen: Value | None = None
    ) -> Value:
        attempts = count(1)
        while True:
            attempt = next(attempts)
            try:
                return send()
            except _TemporaryFault as fault:
                _log.debug("Attempt %s of at most %s failed: %s", attempt, ATTEMPTS, fault)
                is_worth_it = attempt < ATTEMPTS and not (self.is_hasty and fault.wait is None)
                may_go_on = is_worth_it and self.pause(2 ** (attempt - 1) if fault.wait is None else fault.wait)
                if unseen is not None and fault.wait is None and has_landed():
                    _log.debug("The write had happened all the same, so it is not sent again.")
                    return unseen
                if not may_go_on:
                    raise (GitHubUnavailable if fault.wait is None else ApiError)(f"{fault} Try again later.") from None

    def _send(
        self, method: str, url: str, query: Mapping[str, str | int] | None = None, body: object = None
    ) -> tuple[dict[str, Any], Any]:
        what, began = f"{method} {url.removeprefix(self.url)}", time.monotonic()
        try:
            headers = {"X-GitHub-Api-Version": API_VERSION, "Accept": "application/vnd.github+json"}
            reply = self.client.requester.requestJsonAndCheck(method, url, dict(query or {}), headers, body)
        except GithubException as error:
            _log_request(what, query, began, str(error.status), error.headers or {})
            message = error.data.get("message") if isinstance(error.data, dict) else None
            raise _fault(what, error.status, error.headers or {}, str(message or "")) from None
        except (requests.RequestException, json.JSONDecodeError) as error:
            self.waited += time.monotonic() - began
            raise _TemporaryFault(f"GitHub did not answer {what} ({type(error).__name__}).") from None
        _log_request(what, query, began, "ok", reply[0])
        return reply

    def _stream(self, path: str, limit: int) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}", "X-GitHub-Api-Version": API_VERSION}
        content, began = bytearray(), time.monotonic()
        try:
            with httpx.stream(
                "GET", self.url + path, headers=headers, follow_redirects=True, timeout=self.timeout
            ) as reply:
                # The log gets the path that was asked for. The address that it redirects to is signed, and so a secret.
                _log_request(f"GET {path}", None, began, str(reply.status_code), {})
                if not reply.is_success:
                    raise _fault(f"GET {path}", reply.status_code, reply.headers, "")
                for chunk in reply.iter_bytes():
                    content += chunk
                    if len(content) > limit:
                        raise ApiError(f"{path} is larger than {limit >> 20} MiB.")
        except httpx.HTTPError as error:
            raise _TemporaryFault(f"GitHub did not answer GET {path} ({type(error).__name__}).") from None
        return bytes(content)


def _log_request(
    what: str, query: Mapping[str, str | int] | None, began: float, answer: str, headers: Mapping[str, str]
) -> None:
    left = headers.get("x-ratelimit-remaining")
    asked, allowance = f"{what}?{urlencode(query)}" if query else what, f", {left} requests left" if left else ""
    _log.debug("%s: %s in %.2f s%s", asked, answer, time.monotonic() - began, allowance)


def _fault(what: str, status: int, headers: Mapping[str, str], message: str) -> ApiError:
    said = f"GitHub answered {status} to {what}" + (f": {quoted(message, 200)}." if message else ".")
    retry_after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    named_wait = float(retry_after) if retry_after.isdecimal() else None
    if status >= 500:
        return _TemporaryFault(said)
    if status in (403, 429) and named_wait is not None:
        return _TemporaryFault(said, named_wait)
    if status in (403, 429) and headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return _TemporaryFault(said, max(int(reset) - time.time(), 0) + 1)
    if status == 429 or (status == 403 and "rate limit" in message.lower()):
        return _TemporaryFault(said, _UNNAMED_LIMIT_SECONDS)
    remedy = " Check the token, and the job's `permissions`." if status in (401, 403) else ""
    return ApiError(said + remedy, status)
