"""Keeps what a fork's earlier commits built away from the jobs with secrets.

Code on a runner can replace the artifacts of its own run. What gets approved is the fork's last commit, so the outputs
from the run of an earlier one may be anything, whatever their fingerprint.
"""

from collections.abc import Sequence

from ci_bot.gate.history import StatusHistory
from ci_bot.gate.reuse import ReuseDecision


def unapproved_outputs(decisions: Sequence[ReuseDecision], histories: Sequence[StatusHistory]) -> set[str]:
    """The fingerprints of the passed builds that must run again, because a job with secrets needs their outputs.

    `histories` are those of the commits whose results are reused. The runs of those commits themselves are trusted.
    """
    entries = [entry for history in histories for entry in history.entries]
    earlier = {run_id for entry in entries if entry.pinned.without_secrets for run_id in entry.reuses}
    earlier -= {entry.run_id for entry in entries}
    jobs = [each.job for each in decisions if each.starts and each.job.recipe.secrets]
    needed = {need.fingerprint for job in jobs for need in (job.needs, job.base_build) if need}
    return needed.intersection(each.job.fingerprint for each in decisions if each.reason.run_id in earlier)
