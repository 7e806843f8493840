"""Reads all that the plan of a pipeline depends on: the jobs, their earlier results, and the outputs that are kept."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

from ci_bot.bot import Bot
from ci_bot.commands.scope import respelled_scope
from ci_bot.commands.types import Refusal, RunCommand
from ci_bot.configuration import CommitJobs
from ci_bot.errors import EnvironmentFault, InputError, quoted
from ci_bot.gate.evidence import latest_results
from ci_bot.gate.fork_outputs import unapproved_outputs
from ci_bot.gate.history import HistoryEntry, StatusHistory
from ci_bot.gate.reuse import (
    CAUSES_OF_ANOTHER_FINGERPRINT,
    Cause,
    ChangedInputs,
    ReuseDecision,
    ReuseFacts,
    decide_reuse,
    has_expired,
)
from ci_bot.gate.verdict import waivers
from ci_bot.matrix.inputs import changed_inputs
from ci_bot.matrix.schema import REQUIRED
from ci_bot.matrix.secrets import fork_warnings
from ci_bot.model.job import Job
from ci_bot.model.record import JobRecord, short_id
from ci_bot.model.required import RequiredJob, RequiredJobs, is_named
from ci_bot.pipeline.bytes_checks import read_bytes_checks
from ci_bot.pipeline.plan import PlanFacts, StatusFacts
from ci_bot.pipeline.selection import select

#: To say which inputs changed, the trees of at most this many earlier commits are read. Each costs a request.
MAX_COMMITS_COMPARED = 2

_log = logging.getLogger(__name__)

#: By commit, the histories of its statuses. The commits are in the order in which they were looked at.
_Histories = dict[str, list[StatusHistory]]


def read_facts(
    bot: Bot,
    commit: str,
    entry: HistoryEntry,
    command: RunCommand,
    tiers: Sequence[str | None],
    reuse_from: Sequence[str | None],
) -> PlanFacts:
    """`reuse_from` lists the commits whose results may be reused, nearest first. If it is empty, every job runs."""
    commit_jobs = bot.config.jobs_of(commit, entry.pinned)
    reuse = choose_jobs(commit_jobs, command, tiers)
    if None in tiers:
        commit_jobs.check_policy_change()
    if entry.pull:
        every_job = RequiredJobs(tuple(map(RequiredJob.of, reuse.jobs)))
        reuse = replace(reuse, waived=waivers(bot.reader.history(commit), every_job))
    if command.options.is_experiment:
        facts = PlanFacts(commit, command, bot.policy.prefix, entry, replace(reuse, may_reuse=False))
        if not entry.pinned.without_secrets:
            return facts
        return replace(facts, experiment_warnings=fork_warnings(commit_jobs.matrix, reuse.jobs, is_experiment=True))
    contexts = [bot.config.context_of(tier) for tier in tiers]
    in_doubt: set[Cause] = set()
    histories = _histories_to_reuse(bot, commit, entry.pinned.base, reuse_from, in_doubt)
    runs = _runs_that_count(bot, commit, contexts, histories) if reuse_from else []
    # A fork's word on its bytes must not reach another pull request through a gate that the two share.
    pull = entry.pull if all(each.is_only_on(entry.pull) for each in histories.get(commit, ())) else None
    reuse = replace(
        reuse,
        may_reuse=command.reuse and bool(reuse_from),
        evidence=bot.reader.results_of(runs, _all_of(histories), pull),
        expired=bot.reader.records(set(_runs_of(_all_of(histories))).difference(runs)),
        now=time.time(),
    )
    # Outputs and earlier trees cost requests, so a first decision without them tells which of them matter.
    first = decide_reuse(reuse)
    changed = _changed_inputs(bot, commit_jobs, first, histories, in_doubt)
    kept = _kept_outputs(bot, first, in_doubt) if reuse_from else _kept_outputs_of_the_base(bot, reuse.jobs, in_doubt)
    reuse = replace(reuse, kept_outputs=kept, changed_inputs=changed, in_doubt=in_doubt)
    reuse = replace(reuse, unapproved_outputs=unapproved_outputs(first, _all_of(histories)))
    statuses = [_status_facts(bot, commit, context, entry, runs) for context in contexts]
    may_spare = reuse.may_reuse and pull == entry.pull
    checks = read_bytes_checks(bot, commit_jobs, reuse, _all_of(histories), pull, may_spare=may_spare)
    base = base_results(bot, entry, tiers)
    return PlanFacts(commit, command, bot.policy.prefix, entry, reuse, statuses, base, bytes_checks=checks)


def choose_jobs(commit_jobs: CommitJobs, command: RunCommand, tiers: Sequence[str | None]) -> ReuseFacts:
    """The jobs of these tiers and those that the command chooses, with nothing known of earlier runs yet."""
    # The filters see the jobs without the command's options, as `--skip-test` moves a job off the runner that
    # `--gpu-type` names.
    plain = {job.id: job for tier in tiers for job in commit_jobs.jobs(tier) if not job.base_commit}
    if not command.tier or command.tier in commit_jobs.matrix.tiers:
        _refuse_jobs_of_another_tier(commit_jobs, command, list(plain.values()))
    try:
        if command.tier:
            commit_jobs.check_has_tier(command.tier)
        chosen = select(command, list(plain.values()))
    except InputError as error:
        scope = respelled_scope(command.job_patterns, commit_jobs.scope_names())
        raise Refusal(str(error), f"{commit_jobs.policy.prefix} run {scope}".strip()) from None
    jobs = {job.id: job for tier in tiers for job in commit_jobs.jobs(tier, command.options)}
    # Without its test a job is not split, so to choose one of its shards is to choose the whole job.
    chosen = {job_id if job_id in jobs else plain[job_id].whole_id for job_id in chosen}.intersection(jobs)
    if not chosen:
        raise InputError("The chosen jobs only test, so `--skip-test` leaves nothing to do. Choose jobs that build.")
    if all(jobs[job_id].is_advisory and jobs[job_id].no_runner for job_id in chosen):
        # Such a job is left out for the sake of the others. Whoever asks for nothing else is told what it lacks.
        raise InputError(jobs[min(chosen)].no_runner)
    return ReuseFacts(list(jobs.values()), chosen)


def _refuse_jobs_of_another_tier(commit_jobs: CommitJobs, command: RunCommand, jobs: Sequence[Job]) -> None:
    """A pattern that names a target with `tiers` is not misspelt. The command only lacks the tier."""
    targets = commit_jobs.matrix.targets
    tiers = dict.fromkeys(tier for target in targets.values() for tier in target.tiers if tier != REQUIRED)
    for pattern in command.job_patterns:
        for tier in () if any(is_named(pattern, job) for job in jobs) else tiers:
            if any(is_named(pattern, job) for job in commit_jobs.jobs(tier)):
                line = f"{commit_jobs.policy.prefix} run --tier {tier} --stage-list {','.join(command.job_patterns)}"
                raise Refusal(f"{quoted(pattern)} matches only jobs of the tier {quoted(tier)}.", line)


def base_results(bot: Bot, entry: HistoryEntry, tiers: Sequence[str | None]) -> dict[str, JobRecord]:
    """By job id, the latest results of the merge base's own jobs. They only add detail, so a fault here is ignored."""
    base = entry.pinned.base
    with suppress(InputError, EnvironmentFault):
        histories = list(bot.reader.histories(base).values()) if base else []
        results = latest_results(bot.reader.results_of(_runs_of(histories), histories).records)
        if base and results:
            base_jobs = bot.config.jobs_of(base, replace(entry.pinned, base=None))
            jobs = [job for tier in tiers for job in base_jobs.jobs(tier)]
            return {job.id: results[job.fingerprint] for job in jobs if job.fingerprint in results}
    return {}


def _histories_to_reuse(
    bot: Bot, commit: str, base: str | None, reuse_from: Sequence[str | None], in_doubt: set[Cause]
) -> _Histories:
    """If one of the base's runs cannot be read, the base is left out as a whole: that run may hold a failure."""
    histories = {}
    for other in dict.fromkeys(filter(None, reuse_from)):
        with _if_unreadable(in_doubt, "no result") if other == base != commit else nullcontext():
            found = list(bot.reader.histories(other).values())
            bot.reader.results_of(_runs_of(found), found)
            histories[other] = found
    return histories


def _runs_that_count(bot: Bot, commit: str, contexts: Sequence[str], histories: _Histories) -> list[int]:
    """The runs that this commit's verdicts read already, at any age, and the other runs unless they are too old."""
    own = [bot.reader.history(commit, context) for context in contexts]
    for history in own:
        # This raises if GitHub's list of the jobs of one of the commit's own runs is behind.
        bot.reader.evidence(history)
    runs = {run_id for history in own for run_id in bot.reader.runs_to_read(history)}
    others = _runs_of(_all_of(histories))
    return sorted(runs.union(run_id for run_id in others if not has_expired(bot.reader.records([run_id]), time.time())))


def _status_facts(bot: Bot, commit: str, context: str, entry: HistoryEntry, runs: Collection[int]) -> StatusFacts:
    history, required = bot.reader.history(commit, context), bot.statuses.required_jobs(commit, context, entry)
    own_runs = frozenset(bot.reader.runs_to_read(history) if runs else ()).intersection(runs)
    running = bot.reader.evidence(history).running if own_runs else frozenset()
    return StatusFacts(context, history, required, own_runs, running)


def _kept_outputs(bot: Bot, decisions: Sequence[ReuseDecision], in_doubt: set[Cause]) -> dict[str, int]:
    """Looks for the outputs of each passed build that a test needs. If GitHub cannot tell, the build runs again."""
    kept = {}
    with _if_unreadable(in_doubt, "outputs expired"):
        for decision in decisions:
            run_id, fingerprint = decision.reason.run_id, decision.job.fingerprint
            if decision.reason.cause == "outputs expired" and run_id and bot.forge.has_outputs(run_id, fingerprint):
                kept[fingerprint] = run_id
    return kept


def _kept_outputs_of_the_base(bot: Bot, jobs: Sequence[Job], in_doubt: set[Cause]) -> dict[str, int]:
    """A scheduled build reuses no result. But its benchmarks are timed against what the earlier night built."""
    kept = {}
    with _if_unreadable(in_doubt, "outputs expired"):
        for job in (job for job in jobs if job.base_commit):
            runs = _runs_of(bot.reader.histories(job.base_commit).values())
            record = latest_results(bot.reader.records(runs)).get(job.fingerprint)
            if record and record.state == "passed" and bot.forge.has_outputs(record.run_id, job.fingerprint):
                kept[job.fingerprint] = record.run_id
    return kept


def _changed_inputs(
    bot: Bot, commit_jobs: CommitJobs, decisions: Sequence[ReuseDecision], histories: _Histories, in_doubt: set[Cause]
) -> dict[str, ChangedInputs]:
    """Compares the inputs of each job that has a new fingerprint with those of the nearest commit that ran the job."""
    jobs = [decision.job for decision in decisions if decision.reason.cause in CAUSES_OF_ANOTHER_FINGERPRINT]
    changed: dict[str, ChangedInputs] = {}
    trees_read = 0
    for other, found in histories.items():
        records = bot.reader.records(_runs_of(found))
        known = {record.short_id for record in records}
        there = [job for job in jobs if short_id(job) in known] if other != commit_jobs.commit else []
        if there and (trees_read := trees_read + 1) <= MAX_COMMITS_COMPARED:
            # A force-push can take the earlier commit away. The job runs all the same, with a vaguer reason.
            with _if_unreadable(in_doubt, "changed"):
                files = changed_inputs(there, bot.forge.tree(other), commit_jobs.tree)
                changed |= {job_id: ChangedInputs(other, paths) for job_id, paths in files.items() if paths}
        # A commit also names runs that tested older commits. A job that ran only in those may differ from an older one.
        own_runs = {entry.run_id for history in found for entry in history.entries}
        ran_there = {record.short_id for record in records if record.run_id in own_runs}
        jobs = [job for job in jobs if job.id not in changed and short_id(job) not in ran_there]
    return changed


@contextmanager
def _if_unreadable(in_doubt: set[Cause], cause: Cause) -> Iterator[None]:
    """Goes on after a failed request, and notes which cause could now be given to a job by mistake."""
    try:
        yield
    except EnvironmentFault as fault:
        _log.debug("Planning goes on without this, so a job may run again that need not: %s", fault)
        in_doubt.add(cause)


def _all_of(histories: _Histories) -> list[StatusHistory]:
    return [history for found in histories.values() for history in found]


def _runs_of(histories: Iterable[StatusHistory]) -> list[int]:
    runs: set[int] = set()
    for history in histories:
        runs.update(history.runs_to_read, (entry.run_id for entry in history.last_builds))
    return sorted(runs)
