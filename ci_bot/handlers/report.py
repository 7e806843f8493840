"""The end of a pipeline: its statuses from GitHub's job records, and then its comment."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.gate import Standing
from ci_bot.handlers.boards import pipeline_board, with_details
from ci_bot.handlers.bot import Bot
from ci_bot.handlers.forge import Forge
from ci_bot.handlers.pipeline import Outcome, Pipeline
from ci_bot.handlers.settle import settle, would_pass
from ci_bot.handlers.thread import Thread
from ci_bot.model.evidence import JobRecord
from ci_bot.render.board import Board
from ci_bot.render.comment import render_board
from ci_bot.render.replies import render_failure


def report(forge: Forge, pipeline: Pipeline, attempt: int) -> Outcome:
    entry = pipeline.entry
    checklists = {(pipeline.commit, lane.context, entry.basis): lane.checklist for lane in pipeline.lanes}
    bot = Bot(forge, entry.basis.policy_commit, entry.run_id, attempt, pipeline.files).knowing(
        pipeline.policy, checklists
    )
    try:
        if lags := _records_lag(bot, pipeline):
            raise EnvironmentFault(f"GitHub's list of this run's jobs {lags}. `reconcile` will settle the gate.")
        return conclude(bot, pipeline, attempt)
    except Exception as error:
        if entry.pull:
            with suppress(BotError):
                text = render_failure(error, forge.run_url(entry.run_id), f"{pipeline.policy.prefix} status")
                Thread(bot, entry.pull).reply(text, entry.comment_id)
        raise


def _records_lag(bot: Bot, pipeline: Pipeline) -> str | None:
    """How the list of this run's jobs is behind, if it is so far behind that a verdict could be wrong."""

    def are_finished(records: Sequence[JobRecord]) -> bool:
        has_this_attempt = bot.attempt == 1 or any(record.attempt >= bot.attempt for record in records)
        return has_this_attempt and not any(record.is_unfinished for record in records)

    def are_accounted_for(records: Sequence[JobRecord]) -> bool:
        # After a failure or a cancel, a whole stage can be skipped, and its jobs then have no records.
        own = [record for record in records if record.fingerprint]
        return len({record.fingerprint for record in own}) >= len(pipeline.started) or any(
            record.state != "passed" for record in own
        )

    if bot.ledger.await_records(bot.run_id, lambda records: are_finished(records) and are_accounted_for(records)):
        return None
    if not are_finished(bot.ledger.records([bot.run_id])):
        return "still shows some as unfinished"
    # A job with no record counts as cancelled. But if an earlier pass would then stand, the record may be a failure.
    entries = [(lane.context, replace(lane.entry, reported=bot.attempt)) for lane in pipeline.lanes]
    if any(would_pass(bot, pipeline.commit, context, entry) for context, entry in entries):
        return "lacks some"
    return None


def conclude(bot: Bot, pipeline: Pipeline, attempt: int, note: str = "") -> Outcome:
    """Settles the statuses of a pipeline whose jobs have ended, and tells the pull request."""
    before = [bot.ledger.index(pipeline.commit, lane.context).current for lane in pipeline.lanes]
    standings = [
        settle(bot, pipeline.commit, lane.context, replace(lane.entry, reported=attempt)) for lane in pipeline.lanes
    ]
    pull = bot.forge.pull(pipeline.entry.pull) if pipeline.entry.pull else None
    board = pipeline_board(bot, pipeline, standings, pull, is_running=False)
    board = with_details(bot, replace(board, note=note))
    text = render_board(board)
    if pull:
        has_changed = [status and status.state for status in before] != [now.status.state for now in standings]
        _tell(Thread(bot, pull.number), pipeline, board, text, is_news=has_changed or _is_latest(pipeline, standings))
    return Outcome(text, board)


def _is_latest(pipeline: Pipeline, standings: Sequence[Standing]) -> bool:
    latest = standings[0].index.last("run", "skip") if standings else None
    return latest is None or latest.run_id == pipeline.entry.run_id


def _tell(thread: Thread, pipeline: Pipeline, board: Board, text: str, *, is_news: bool) -> None:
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
