"""What GitHub does on a bad day. A `pattern` is a regular expression, searched for in a request's "METHOD /path".

One that holds `\\?` is searched for in "METHOD /path?query".
"""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tests.support.github.protocol import Reply

ALWAYS = math.inf


@dataclass
class Fault:
    pattern: str
    times: float = 1
    #: How many matching requests pass before the first that it strikes.
    skip: int = 0
    reply: Reply | Literal["hang up", "time out"] | None = None
    #: The request takes effect, and only its reply goes wrong.
    after_write: bool = False
    action: Callable | None = None


@dataclass
class _Lag:
    moment: int
    reads: float


class Faults:
    def __init__(self, clock):
        self._clock = clock
        self.clear()

    def clear(self):
        self._armed = []
        self._lags = {}
        #: A recursive tree is cut after this many entries.
        self.tree_limit = 100_000

    def fail(self, pattern, status=502, *, after_write=False, **when):
        """`when`, here and below, is `times=1` and `skip=0`."""
        self._armed.append(
            Fault(pattern, reply=Reply({"message": "Server Error"}, status), after_write=after_write, **when)
        )

    def rate_limit(self, pattern, status=403, *, retry_after=None, reset_in=None, **when):
        """A secondary limit, with or without Retry-After; or with `reset_in`, the hourly one."""
        message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        if reset_in is not None:
            message = "API rate limit exceeded for installation ID 1."
            headers |= {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + reset_in)}
        self._armed.append(Fault(pattern, reply=Reply({"message": message}, status, headers), **when))

    def hang_up(self, pattern, *, after_write=True, **when):
        """The connection closes with no reply: what a timeout leaves the client knowing, without the wait."""
        self._armed.append(Fault(pattern, reply="hang up", after_write=after_write, **when))

    def time_out(self, pattern, *, after_write=True, **when):
        """No reply comes until the client gives up."""
        self._armed.append(Fault(pattern, reply="time out", after_write=after_write, **when))

    def before(self, pattern, action, **when):
        """Lets something happen between two of the bot's requests: a push, a job's end, another pipeline's plan."""
        self._armed.append(Fault(pattern, action=action, **when))

    def lag(self, listing: Literal["jobs", "runs", "filtered runs"], *, reads=1, seconds=0):
        """The next reads of such lists show them as they were `seconds` before this call."""
        self._lags[listing] = _Lag(self._clock.now() - seconds, reads)

    @property
    def will_time_out(self):
        return any(fault.reply == "time out" and fault.times for fault in self._armed)

    def strike(self, request):
        """The fault that this request meets, if any."""
        for fault in self._armed:
            line = str(request) if r"\?" in fault.pattern else f"{request.method} {request.path}"
            if fault.times and re.search(fault.pattern, line):
                if not fault.skip:
                    fault.times -= 1
                    return fault
                fault.skip -= 1
        return None

    def moment_shown(self, listing):
        lag = self._lags.get(listing)
        if lag is None or not lag.reads:
            return self._clock.now()
        lag.reads -= 1
        return lag.moment
