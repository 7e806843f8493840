"""Starts a planned pipeline: sets its statuses to pending, and packs what the `report` job will need at its end."""

import logging
from dataclasses import dataclass, field
from typing import Annotated

from ci_bot.bot import Bot
from ci_bot.configuration import ConfigPaths
from ci_bot.errors import InputError
from ci_bot.forge import Forge
from ci_bot.gate.history import HistoryEntry
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.model.record import JobRecord
from ci_bot.model.wire import also_read_from
from ci_bot.pipeline.plan import Experiment, PipelinePlan, PipelineStatus
from ci_bot.policy import Policy

#: With more jobs than this, each reason names one changed file and not three, so that the pipeline stays small.
_MANY_JOBS = 100

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pipeline:
    """A pipeline that has started. The workflow's `plan` job hands this to its `report` job, as one output."""

    commit: str
    entry: HistoryEntry
    policy: Policy
    paths: Annotated[ConfigPaths, also_read_from("files")]
    #: An experiment has none.
    statuses: Annotated[tuple[PipelineStatus, ...], also_read_from("lanes")]
    #: The ids of the jobs that it started.
    started: tuple[str, ...]
    #: By job id, the results of the base's own jobs.
    base_results: dict[str, JobRecord] = field(default_factory=dict)
    experiment: Experiment | None = None
    is_scheduled: bool = False
    is_fork: bool = False
    #: By job id, why the job was started or left out.
    reasons: dict[str, str] = field(default_factory=dict)

    def reporting_bot(self, forge: Forge, attempt: int) -> Bot:
        """The bot of the `report` job. It takes the policy and the required jobs from here, and reads no file."""
        pinned = self.entry.pinned
        bot = Bot(forge, pinned.policy_commit, self.paths, self.entry.run_id, attempt)
        bot.config.preload(self.policy, {(self.commit, each.context, pinned): each.required for each in self.statuses})
        return bot


def refuse_second_attempt(bot: Bot, commit: str, context: str) -> None:
    """Raises if "Re-run all jobs" has started the `plan` of an event again after it wrote a status.

    The run must fail here. `reconcile` passes over a run that succeeded, and this one's first report may be lost.
    """
    if bot.reader.history(commit, context).entry_of(bot.run_id):
        raise InputError('This run has had its pipeline. Use "Re-run failed jobs", or start a new run.')


def start_pipeline(bot: Bot, plan: PipelinePlan) -> tuple[Pipeline, list[StatusSnapshot]]:
    """Writes the plan's statuses. The jobs themselves start afterwards, when the forge gets the handler's response."""
    max_files = 1 if len(plan.decisions) > _MANY_JOBS else 3
    reasons = {decision.job.id: decision.reason.describe(max_files) for decision in plan.decisions}
    for decision in plan.decisions:
        job, action = decision.job, "starts" if decision.starts else "does not start"
        _log.debug("%s (%s) %s: %s.", job.id, job.fingerprint, action, reasons[job.id])
    pipeline = Pipeline(
        commit=plan.commit,
        entry=plan.entry,
        policy=bot.policy,
        paths=bot.config.paths,
        statuses=plan.statuses,
        started=tuple(start.job.id for start in plan.starts),
        base_results=dict(plan.base_results),
        experiment=plan.experiment,
        reasons=reasons,
    )
    bot.reader.note_start(bot.run_id)
    return pipeline, [bot.statuses.write_verdict(plan.commit, each.context, each.entry) for each in plan.statuses]
