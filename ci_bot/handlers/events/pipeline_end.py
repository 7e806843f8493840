"""The jobs of a pipeline have ended. This writes its statuses from GitHub's job records, and then its comment."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ci_bot.bot import Bot
from ci_bot.conversation.pull_request import Conversation
from ci_bot.errors import BotError
from ci_bot.gate.evidence import count_results
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.handlers.response import Response
from ci_bot.pipeline.report import pipeline_report, with_details
from ci_bot.pipeline.start import Pipeline
from ci_bot.render.replies import render_failure
from ci_bot.render.report import CommitReport


def on_pipeline_end(bot: Bot, pipeline: Pipeline) -> Response:
    """This is the workflow's `report` job. If it fails, it says so on the pull request, and then raises the error."""
    entry = pipeline.entry
    try:
        bot.reader.wait_for_records(entry, bot.attempt, is_its_report=True)
        return Response(report=conclude(bot, pipeline, bot.attempt))
    except Exception as error:
        if entry.pull:
            with suppress(BotError):
                text = render_failure(error, bot.forge.run_url(entry.run_id), _line_to_finish(bot, pipeline))
                Conversation(bot, entry.pull).reply(text, entry.comment_id)
        raise


def conclude(bot: Bot, pipeline: Pipeline, attempt: int, note: str = "") -> CommitReport:
    """Writes the verdicts of a pipeline whose jobs have ended, and tells the pull request."""
    commit, entry = pipeline.commit, pipeline.entry
    results = count_results(bot.reader.records([entry.run_id]))
    before = [bot.reader.history(commit, status.context).current for status in pipeline.statuses]
    snapshots = [
        bot.statuses.write_verdict(commit, status.context, replace(status.entry, reported=attempt, results=results))
        for status in pipeline.statuses
    ]
    if not entry.pull and (decided := bot.reader.history(commit).deciding) and decided.pull:
        # The commit is also the head of a pull request, and these are now the latest results of that one's jobs.
        bot.statuses.refresh_verdict(commit, bot.policy.gate)
    pull = bot.forge.pull(entry.pull) if entry.pull else None
    report = with_details(bot, replace(pipeline_report(bot, pipeline, snapshots, pull, is_running=False), note=note))
    if pull:
        has_changed = [status and status.state for status in before] != [now.status.state for now in snapshots]
        _tell(Conversation(bot, pull.number), pipeline, report, is_news=has_changed or _is_latest(pipeline, snapshots))
    return report


def _line_to_finish(bot: Bot, pipeline: Pipeline) -> str:
    """A `run` reuses what has passed, and writes the statuses that this report could not."""
    tiers = [f" --tier {status.required.tier}" for status in pipeline.statuses if status.required.tier]
    line = pipeline.experiment.line if pipeline.experiment else "".join([f"{bot.policy.prefix} run", *tiers])
    return f"{line} --commit {pipeline.commit}" if pipeline.is_fork else line


def _is_latest(pipeline: Pipeline, snapshots: Sequence[StatusSnapshot]) -> bool:
    latest = snapshots[0].history.last("run", "skip") if snapshots else None
    return latest is None or latest.run_id == pipeline.entry.run_id


def _tell(conversation: Conversation, pipeline: Pipeline, report: CommitReport, *, is_news: bool) -> None:
    entry = pipeline.entry
    was_answered = entry.comment_id is None or conversation.has_answered(entry.comment_id)
    if report.head and report.is_outdated and was_answered and not pipeline.experiment:
        head_has_run = conversation.bot.reader.history(report.head).last("run", "skip")
        if head_has_run and not conversation.shows_running(entry.run_id):
            # The live comment has moved on to the new head, which is what people want to see.
            return
    # The commit is normally noted when the pipeline starts, but writing that comment may have failed.
    is_noted = pipeline.commit in conversation.remembered_commits
    conversation.show(
        report,
        notify=is_news,
        answers=entry.comment_id,
        ran_on=None if pipeline.experiment or is_noted else pipeline.commit,
        experiments={run_id: commit for run_id, commit in conversation.experiments.items() if run_id != entry.run_id},
    )
