"""A commit status: the mark that GitHub shows beside a commit, and that branch protection can require."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

StatusState = Literal["pending", "success", "failure", "error"]


@dataclass(frozen=True)
class CommitStatus:
    """One write of a status. GitHub keeps every write, and shows the last one of each context."""

    #: GitHub's word for the status's name, such as `gpu-ci` or `gpu-ci/nightly`.
    context: str
    state: StatusState
    description: str
    url: str
    #: GitHub's number for it, which grows with each status. It is zero until the status is written.
    id: int = 0
    #: In seconds since the epoch.
    created_at: float = 0

    @property
    def linked_run(self) -> int | None:
        match = re.search(r"/runs/([0-9]+)$", urlsplit(self.url).path)
        return int(match[1]) if match else None


@dataclass(frozen=True)
class PinnedVersions:
    """The policy, the release of the bot and the merge base under which a command was carried out.

    Together with the commit, they decide which jobs are required and what their fingerprints are. Each history entry
    stores them, so that a later verdict asks for the same jobs even after the policy or the bot has been updated.
    """

    policy_commit: str
    version: str
    base: str | None = None
    #: The code is a fork's and the policy has secrets, so the jobs go without them, under other fingerprints.
    without_secrets: bool = False
    #: The commit is a push's or a merge queue's, and its benchmarks go without their `max_slowdown`.
    only_reports: bool = False
