"""A comment's whole way on this machine, through the same handlers as on GitHub: plan, jobs, report."""

import getpass
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace

from ci_bot.errors import BotError, InputError, quoted
from ci_bot.forges.local.forge import PULL_NUMBER, LocalForge
from ci_bot.forges.local.runner import JobRecorder, run_starts
from ci_bot.bot import Bot
from ci_bot.configuration import ConfigPaths
from ci_bot.handlers.events.comment import on_comment
from ci_bot.forge import Comment
from ci_bot.handlers.response import Response
from ci_bot.handlers.events.pipeline_end import report
from ci_bot.handlers.events.pipeline_end import reporter
from ci_bot.gate.statuses import current_status
from ci_bot.gate.statuses import settle
from ci_bot.gate.statuses import settle_again
from ci_bot.model.status import CommitStatus
from ci_bot.model.job import Job
from ci_bot.worker.listener import JobListener

Following = Callable[[Sequence[Job]], AbstractContextManager[JobListener]]


@dataclass(frozen=True)
class LocalResponse:
    outcome: Response
    gate: CommitStatus
    #: The run of this command.
    run_id: int
    refusal: BotError | None = None


def comment_locally(forge: LocalForge, files: ConfigPaths, body: str, following: Following) -> LocalResponse:
    forge.repository.state_folder()
    with ExitStack() as alive:
        with forge.store.turn():
            forge.store.expire_outputs()
            bot = Bot(forge, forge.head, forge.store.next_id(), files=files)
            _bring_statuses_up_to_date(bot, forge)
            try:
                outcome = _plan(bot, body)
            except BotError as refusal:
                return LocalResponse(Response(forge.said), current_status(bot, forge.head), bot.run_id, refusal)
            if outcome.pipeline is None:
                return LocalResponse(outcome, current_status(bot, forge.head), bot.run_id)
            alive.enter_context(forge.store.run(bot.run_id).alive())
            jobs = [start.job for start in outcome.starts]
            recorder = JobRecorder(forge, bot.run_id, jobs)
        interrupt = None
        try:
            with following(jobs) as recorder.shown:
                run_starts(forge, bot.run_id, outcome.starts, recorder, fail_fast=outcome.fail_fast)
        except KeyboardInterrupt as error:
            interrupt = None if forge.store.run(bot.run_id).cancel_request.exists() else error
    with forge.store.turn():
        reported = report(reporter(forge, outcome.pipeline, attempt=1), outcome.pipeline)
        bot.ledger.statuses(forge.head, fresh=True)
    if interrupt:
        raise interrupt
    return LocalResponse(reported, current_status(bot, forge.head), bot.run_id)


def _plan(bot: Bot, body: str) -> Response:
    outcome = on_comment(bot, PULL_NUMBER, Comment(bot.run_id, _user(), body))
    if not outcome.text:
        raise InputError(f'{quoted(body)} holds no command. Try: ci-bot local "{bot.policy.prefix} run"')
    return outcome


def _bring_statuses_up_to_date(bot: Bot, forge: LocalForge) -> None:
    """What `reconcile` is on GitHub, and more.

    A process that was killed has left its status saying that jobs are running. And a status belongs to a tree, while
    its results also depend on the shell's variables, on `--matrix` and on files that anyone can delete.
    """
    for context, index in bot.ledger.indexes(forge.head, bot.policy.gate).items():
        for entry in index.entries:
            if entry.started and not entry.reported and not forge.store.run(entry.run_id).is_alive():
                settle(bot, forge.head, context, replace(entry, reported=1))
        settle_again(bot, forge.head, context)
    # The command may end a run that has just been seen alive.
    bot.ledger.forget_runs(but=bot.run_id)


def _user() -> str:
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "you"
