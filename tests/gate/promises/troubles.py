"""What can go wrong during one step of the bot. `arm` gives the moment that lists lag to, if they do."""

from dataclasses import dataclass

from hypothesis import strategies as st

from tests.gate.promises import world
from tests.gate.promises.commands import OTHERS, RUNS, Line
from tests.support.github.faults import ALWAYS

_FAULTS = {
    "502": lambda faults, pattern, **when: faults.fail(pattern, 502, **when),
    "500 after the write": lambda faults, pattern, **when: faults.fail(pattern, 500, after_write=True, **when),
    "no reply after the write": lambda faults, pattern, **when: faults.hang_up(pattern, **when),
    "403": lambda faults, pattern, **when: faults.rate_limit(pattern, 403, **when),
    "429 with Retry-After": lambda faults, pattern, **when: faults.rate_limit(pattern, 429, retry_after=0, **when),
    "hourly limit": lambda faults, pattern, **when: faults.rate_limit(pattern, 403, reset_in=1800, **when),
}
COMMENT_WRITES = r"(POST|PATCH) .*/comments(/\d+)?$"
_WRITES = ["POST .*/statuses/", COMMENT_WRITES, "cancel$"]
_READS = [
    "GET .*/statuses",
    "GET .*/comments",
    "/jobs",
    r"/runs(/\d+)?$",
    "/artifacts",
    "/activity|/permission",
    "/git/",
]


@dataclass
class Failure:
    kind: str
    pattern: str
    skip: int
    times: float

    def arm(self, conversation):
        _FAULTS[self.kind](conversation.github.faults, self.pattern, skip=self.skip, times=self.times)


@dataclass
class Lag:
    listing: str
    seconds: int
    reads: float

    def arm(self, conversation):
        conversation.github.faults.lag(self.listing, seconds=self.seconds, reads=self.reads)
        return conversation.repo.clock.now() - self.seconds


@dataclass
class TruncatedTree:
    entries: int

    def arm(self, conversation):
        conversation.github.faults.tree_limit = self.entries


@dataclass
class PushMidway:
    requests: int

    def arm(self, conversation):
        conversation.github.faults.before("", lambda: conversation.push(world.EDITS[3]), skip=self.requests)


@dataclass
class CommandMidway:
    """For reconcile alone: the concurrency group keeps commands away from a plan or a report."""

    line: Line

    def arm(self, conversation):
        def command():
            conversation.plan(conversation.comment(self.line, commit=conversation.pull.sha))

        conversation.github.faults.before("POST .*/statuses/", command)


_kinds, _times = st.sampled_from(list(_FAULTS)), st.sampled_from([ALWAYS, 1])
troubles = st.one_of(
    st.builds(Lag, st.sampled_from(["jobs", "jobs", "runs"]), st.integers(2, 20), _times),
    st.builds(Failure, _kinds, st.sampled_from(_WRITES), st.sampled_from([0, 0, 1]), _times),
    st.builds(Failure, _kinds, st.sampled_from(_READS), st.integers(0, 1), _times),
    st.builds(Failure, _kinds, st.just(""), st.integers(0, 20), _times),
    st.builds(TruncatedTree, st.integers(0, 6)) | st.builds(PushMidway, st.integers(0, 15)),
)
#: Half of the steps meet none, or a conversation would get nowhere.
maybe_trouble = st.booleans().flatmap(lambda troubled: troubles if troubled else st.none())
races = st.builds(CommandMidway, st.sampled_from(RUNS + OTHERS))
