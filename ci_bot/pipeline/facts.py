"""Plans a pipeline and opens it: the part that `run`, `reuse-pipeline` and every event share."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from ci_bot.gate import verdict as gate
from ci_bot.pipeline import plan as planner
from ci_bot.commands.types import Command, Refusal
from ci_bot.errors import EnvironmentFault, InputError, quoted, suggestion
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.bot import Bot
from ci_bot.configuration import ConfigPaths
from ci_bot.configuration import Revision
from ci_bot.gate.statuses import settle
from ci_bot.model.required import RequiredJobs
from ci_bot.model.required import RequiredJob
from ci_bot.gate.deleted_runs import noting_failures
from ci_bot.gate.evidence import Evidence
from ci_bot.model.record import JobRecord
from ci_bot.gate.evidence import latest_results
from ci_bot.gate.history import HistoryEntry
from ci_bot.gate.history import StatusHistory
from ci_bot.model.job import Job
from ci_bot.model.job import JobStart
from ci_bot.policy import Policy
from ci_bot.render.report import CommitReport


@dataclass(frozen=True)
class Lane:
    """One status that a pipeline writes: the gate, or a tier's."""

    context: str
    entry: HistoryEntry
    checklist: RequiredJobs


@dataclass(frozen=True)
class Experiment:
    line: str
    checklist: RequiredJobs


@dataclass(frozen=True)
class Pipeline:
    """All that `plan` hands to `report`."""

    commit: str
    entry: HistoryEntry
    policy: Policy
    files: ConfigPaths
    #: Empty for an experiment, which writes no status.
    lanes: tuple[Lane, ...]
    started: tuple[str, ...]
    #: By job id, the results of the base's own jobs.
    base_results: dict[str, JobRecord] = field(default_factory=dict)
    experiment: Experiment | None = None
    is_scheduled: bool = False
    is_fork: bool = False


@dataclass(frozen=True)
class Response:
    """What a handler did."""

    #: The Markdown that tells of it.
    text: str = ""
    board: CommitReport | None = None
    #: Set if jobs are to be started.
    pipeline: Pipeline | None = None
    starts: Sequence[JobStart] = ()
    fail_fast: bool = True
    is_fork: bool = False


@dataclass(frozen=True)
class Plan:
    """Worked out, with nothing cancelled or written yet."""

    commit: str
    entry: HistoryEntry
    tiers: Sequence[str | None]
    starts: list[JobStart]
    #: The runs in which results were looked for, and what they held.
    consulted: list[int]
    evidence: Evidence
    experiment: Experiment | None


def require_tier(revision: Revision, tier: str) -> None:
    matrix = revision.matrix
    if tier not in matrix.tiers:
        remedy = suggestion(tier, matrix.tiers) if matrix.tiers else "Add it under `tiers`."
        raise matrix.places.error(("tiers",), f"there is no tier {quoted(tier)}. {remedy}")


def asked_jobs(revision: Revision, command: Command, tiers: Sequence[str | None]) -> tuple[list[Job], list[Job]]:
    """The jobs that the command selects, and all the jobs of its tiers."""
    # Chosen among the plain jobs, as `--skip-test` moves a job off the runner that `--gpu-type` names.
    plain = {job.id: job for tier in tiers for job in revision.jobs(tier)}
    try:
        if command.tier:
            require_tier(revision, command.tier)
        ids = {job.id for job in planner.select(command, list(plain.values()))}
    except InputError as error:
        raise Refusal(str(error), f"{revision.policy.prefix} run") from None
    jobs = list({job.id: job for tier in tiers for job in revision.jobs(tier, command.options)}.values())
    chosen = [job for job in jobs if job.id in ids]
    if not chosen:
        raise InputError("The chosen jobs only test, so `--skip-test` leaves nothing to do. Choose jobs that build.")
    return chosen, jobs


def make_plan(
    bot: Bot, commit: str, entry: HistoryEntry, command: Command, tiers: Sequence[str | None], look_in: Sequence[str | None]
) -> Plan:
    """`look_in` is the commits whose results may be reused."""
    revision = bot.revision(commit, entry.basis)
    chosen, jobs = asked_jobs(revision, command, tiers)
    if None in tiers:
        revision.check_policy_change(bot.files.policy)
    everything = RequiredJobs(tuple(map(RequiredJob.of, jobs)))
    experiment = Experiment(command.line, everything) if command.options.is_experiment else None
    indexes = [] if experiment else _indexes_to_reuse(bot, commit, entry.basis.base, look_in)
    own_indexes = [bot.ledger.index(commit, bot.context(tier)) for tier in tiers if indexes]
    # This also makes sure that the lists of the commit's own runs are not behind.
    for index in own_indexes:
        bot.ledger.evidence(index)
    own_runs = {run_id for index in own_indexes for run_id in bot.ledger.runs_to_read(index)}
    others = [
        run_id for run_id in _runs_of(indexes) if not planner.has_expired(bot.ledger.records([run_id]), time.time())
    ]
    consulted = sorted({*own_runs, *others})
    evidence = bot.ledger.results_of(consulted, indexes)
    passes = planner.reusable_passes(evidence.records, time.time()) if command.reuse else {}
    waived = gate.waivers(bot.ledger.index(commit, bot.policy.gate), everything) if entry.pull else {}
    wanted = [job for job in chosen if job.id not in waived and job.fingerprint not in passes]
    starts = planner.starts(wanted, jobs, _kept_outputs(bot, wanted, passes))
    if experiment and not starts:
        raise Refusal("Every chosen job is waived on this commit.", f"{bot.policy.prefix} status")
    ever_passed = {record.fingerprint for record in bot.ledger.records(consulted) if record.state == "passed"}
    repeats = any(start.job.fingerprint in ever_passed for start in starts)
    entry = replace(entry, started=len(starts), repeats=repeats)
    return Plan(commit, entry, tiers, starts, consulted, evidence, experiment)


def _indexes_to_reuse(bot: Bot, commit: str, base: str | None, look_in: Sequence[str | None]) -> list[StatusHistory]:
    """If any of the base's results cannot be read, none of them is reused: the unread one may be a failure."""
    indexes = []
    for other in dict.fromkeys(filter(None, look_in)):
        with suppress(EnvironmentFault) if other == base != commit else nullcontext():
            found = list(bot.ledger.indexes(other, bot.policy.gate).values())
            bot.ledger.results_of(_runs_of(found), found)
            indexes += found
    return indexes


def _runs_of(indexes: Iterable[StatusHistory]) -> list[int]:
    runs: set[int] = set()
    for index in indexes:
        runs.update(index.runs_to_read, (entry.run_id for entry in index.last_builds))
    return sorted(runs)


def _kept_outputs(bot: Bot, wanted: Sequence[Job], passes: Mapping[str, JobRecord]) -> dict[str, int]:
    """A build whose outputs cannot be shown to be there is run again."""
    kept = {}
    with suppress(EnvironmentFault):
        for fingerprint in sorted({job.needs.fingerprint for job in wanted if job.needs} & passes.keys()):
            if bot.forge.has_outputs(passes[fingerprint].run_id, fingerprint):
                kept[fingerprint] = passes[fingerprint].run_id
    return kept


def open_pipeline(bot: Bot, plan: Plan) -> tuple[Pipeline, list[StatusSnapshot]]:
    """Writes the plan's statuses, before any of its jobs starts."""
    bot.ledger.note_start(bot.run_id)
    lanes = () if plan.experiment else tuple(_lane(bot, plan, bot.context(tier)) for tier in plan.tiers)
    base = {} if plan.experiment else base_results(bot, plan.entry, plan.tiers)
    started = tuple(start.job.id for start in plan.starts)
    pipeline = Pipeline(plan.commit, plan.entry, bot.policy, bot.files, lanes, started, base, plan.experiment)
    return pipeline, [settle(bot, plan.commit, lane.context, lane.entry) for lane in lanes]


def _lane(bot: Bot, plan: Plan, context: str) -> Lane:
    index, checklist = bot.ledger.index(plan.commit, context), bot.checklist(plan.commit, context, plan.entry)
    own_runs = set(bot.ledger.runs_to_read(index)).intersection(plan.consulted) if plan.consulted else set()
    evidence = replace(plan.evidence, running=bot.ledger.evidence(index).running if own_runs else frozenset())
    reuses = planner.runs_to_name(checklist.items, evidence, own_runs, time.time())
    entry = noting_failures(replace(plan.entry, reuses=reuses, after=index.last_id), checklist.items, evidence, index)
    return Lane(context, entry, checklist)


def base_results(bot: Bot, entry: HistoryEntry, tiers: Sequence[str | None]) -> dict[str, JobRecord]:
    """By job id, the latest result on the base's own inputs. They only add marks, so a fault here stops nothing."""
    base = entry.basis.base
    with suppress(InputError, EnvironmentFault):
        indexes = list(bot.ledger.indexes(base, bot.policy.gate).values()) if base else []
        results = latest_results(bot.ledger.results_of(_runs_of(indexes), indexes).records)
        if base and results:
            revision = bot.revision(base, replace(entry.basis, base=None))
            jobs = [job for tier in tiers for job in revision.jobs(tier)]
            return {job.id: results[job.fingerprint] for job in jobs if job.fingerprint in results}
    return {}
