"""The end of a pipeline: its statuses from GitHub's job records, and then its comment."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ci_bot.errors import BotError
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.pipeline.report import pipeline_board
from ci_bot.pipeline.report import with_details
from ci_bot.bot import Bot
from ci_bot.forge import Forge
from ci_bot.pipeline.start import Pipeline
from ci_bot.handlers.response import Response
from ci_bot.gate.statuses import settle
from ci_bot.gate.statuses import settle_again
from ci_bot.conversation.pull_request import Thread
from ci_bot.gate.evidence import count_results
from ci_bot.render.report import CommitReport
from ci_bot.render.comment import render_report
from ci_bot.render.replies import render_failure


def reporter(forge: Forge, pipeline: Pipeline, attempt: int) -> Bot:
    entry = pipeline.entry
    checklists = {(pipeline.commit, lane.context, entry.basis): lane.checklist for lane in pipeline.lanes}
    bot = Bot(forge, entry.basis.policy_commit, entry.run_id, attempt, pipeline.files)
    return bot.knowing(pipeline.policy, checklists)


def report(bot: Bot, pipeline: Pipeline) -> Response:
    entry = pipeline.entry
    try:
        bot.ledger.await_jobs(entry, bot.attempt, is_its_report=True)
        return conclude(bot, pipeline, bot.attempt)
    except Exception as error:
        if entry.pull:
            with suppress(BotError):
                text = render_failure(error, bot.forge.run_url(entry.run_id), _line_to_finish(bot, pipeline))
                Thread(bot, entry.pull).reply(text, entry.comment_id)
        raise


def _line_to_finish(bot: Bot, pipeline: Pipeline) -> str:
    """A `run` reuses what has passed, and sets the statuses that this report could not."""
    tiers = [f" --tier {lane.checklist.tier}" for lane in pipeline.lanes if lane.checklist.tier]
    line = pipeline.experiment.line if pipeline.experiment else "".join([f"{bot.policy.prefix} run", *tiers])
    return f"{line} --commit {pipeline.commit}" if pipeline.is_fork else line


def conclude(bot: Bot, pipeline: Pipeline, attempt: int, note: str = "") -> Response:
    """Settles the statuses of a pipeline whose jobs have ended, and tells the pull request."""
    results = count_results(bot.ledger.records([pipeline.entry.run_id]))
    before = [bot.ledger.index(pipeline.commit, lane.context).current for lane in pipeline.lanes]
    standings = [
        settle(bot, pipeline.commit, lane.context, replace(lane.entry, reported=attempt, results=results))
        for lane in pipeline.lanes
    ]
    decided = None if pipeline.entry.pull else bot.ledger.index(pipeline.commit, bot.policy.gate).deciding
    if decided and decided.pull:
        # The commit is a pull request's too, and these are now the latest results of its jobs.
        settle_again(bot, pipeline.commit, bot.policy.gate)
    pull = bot.forge.pull(pipeline.entry.pull) if pipeline.entry.pull else None
    board = pipeline_board(bot, pipeline, standings, pull, is_running=False)
    board = with_details(bot, replace(board, note=note))
    text = render_report(board)
    if pull:
        has_changed = [status and status.state for status in before] != [now.status.state for now in standings]
        _tell(Thread(bot, pull.number), pipeline, board, text, is_news=has_changed or _is_latest(pipeline, standings))
    return Response(text, board)


def _is_latest(pipeline: Pipeline, standings: Sequence[StatusSnapshot]) -> bool:
    latest = standings[0].index.last("run", "skip") if standings else None
    return latest is None or latest.run_id == pipeline.entry.run_id


def _tell(thread: Thread, pipeline: Pipeline, board: CommitReport, text: str, *, is_news: bool) -> None:
    entry = pipeline.entry
    was_answered = entry.comment_id is None or thread.has_answered(entry.comment_id)
    if board.head and board.is_outdated and was_answered and not pipeline.experiment:
        head = thread.bot.ledger.index(board.head, pipeline.policy.gate)
        if head.last("run", "skip") and not thread.shows_running(entry.run_id):
            # The live comment has moved on to the head, which is what people want to see.
            return
    thread.show(
        text,
        notify=is_news,
        answers=entry.comment_id,
        # The start may have failed to note the commit.
        ran_on=None if pipeline.experiment or pipeline.commit in thread.all_commits else pipeline.commit,
        running=board.running,
        experiments={run_id: commit for run_id, commit in thread.experiments.items() if run_id != entry.run_id},
    )
