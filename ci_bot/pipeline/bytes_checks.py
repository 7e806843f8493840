"""Reads what the step between the stages needs in order to tell, without a request, which tests it can spare."""

import logging
from collections.abc import Mapping, Sequence

from ci_bot.bot import Bot
from ci_bot.configuration import CommitJobs
from ci_bot.errors import EnvironmentFault
from ci_bot.gate.history import StatusHistory
from ci_bot.gate.reuse import ReuseFacts, decide_reuse
from ci_bot.gate.same_bytes import passes_to_take
from ci_bot.model.bytes_key import BytesCheck

#: The digests of reused builds are fetched from at most this many runs, as each run costs requests.
MAX_RUNS_WITH_DIGESTS = 2

_log = logging.getLogger(__name__)


def read_bytes_checks(
    bot: Bot,
    commit_jobs: CommitJobs,
    reuse: ReuseFacts,
    histories: Sequence[StatusHistory],
    pull: int | None,
    *,
    may_spare: bool,
) -> dict[str, BytesCheck]:
    """By job id. A test that may not be spared has a check too, as its result must count for later commits."""
    if not bot.forge.can_compare or not any(job.needs for job in reuse.jobs):
        return {}
    starting = {decision.job.id: decision.job for decision in decide_reuse(reuse) if decision.starts}
    reusable = {job.id for job in reuse.jobs if job.recipe.reuse}
    tests = {job.id: job.needs for job in starting.values() if job.needs and {job.id, job.needs.id} <= reusable}
    bases = {job_id: base for job_id in tests if (base := starting[job_id].base_build)}
    builds = [*tests.values(), *bases.values()]
    kept = {need.fingerprint: reuse.kept_outputs[need.fingerprint] for need in builds if need.id not in starting}
    digests = _digests(bot, kept)
    passes = passes_to_take(map(starting.__getitem__, tests), reuse.evidence, histories, pull, reuse.now)
    # Any other run may be a fork's. The test job checks such a run's digest against the outputs, but nothing does if
    # the test is spared.
    believed = {entry.run_id for history in histories for entry in history.entries if entry.pull in (None, pull)}
    checks = {}
    for job_id, need in tests.items():
        is_believed = need.fingerprint not in kept or kept[need.fingerprint] in believed
        checks[job_id] = BytesCheck(
            commit_jobs.fingerprint_without_build(starting[job_id]),
            passes.get(job_id, {}) if may_spare and is_believed else {},
            digests.get(need.fingerprint, ""),
            digests.get(bases[job_id].fingerprint, "") if job_id in bases else "",
        )
    return checks


def _digests(bot: Bot, kept: Mapping[str, int]) -> dict[str, str]:
    """By fingerprint, what these builds said of their loaded bytes. `kept` gives the run of each."""
    digests: dict[str, str] = {}
    for run_id in sorted(set(kept.values()), reverse=True)[:MAX_RUNS_WITH_DIGESTS]:
        wanted = [fingerprint for fingerprint in kept if kept[fingerprint] == run_id]
        try:
            results = bot.forge.results(run_id, wanted)
        except EnvironmentFault as fault:
            _log.debug("The digests of run %s could not be read, so their tests start: %s", run_id, fault)
        else:
            digests |= {result.fingerprint: result.loaded_digest for result in results if result.fingerprint in wanted}
    return digests
