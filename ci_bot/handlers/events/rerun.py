"""A "Re-run" that repeated a passed job has ended.

Other commits may reuse that pass. Their statuses were set to pending while the job could still fail, and they now get
their verdicts.
"""

from collections.abc import Iterator
from contextlib import suppress

from ci_bot.bot import Bot
from ci_bot.conversation.pull_request import Conversation
from ci_bot.forge import HostedForge, NotFound, PullRequest
from ci_bot.gate.evidence import repeats_of_passes
from ci_bot.gate.verdict import waits_for
from ci_bot.model.record import DAY, Time
from ci_bot.pipeline.report import commit_report, with_details

#: Only a run can have set a status to wait, and no run lives longer than this.
_LONGEST_PIPELINE = 7 * DAY


def refresh_waiting_statuses(bot: Bot, forge: HostedForge, run_id: int, own_pull: int | None) -> list[str]:
    """Returns the commits whose statuses it wrote."""
    if not (repeats := repeats_of_passes(bot.reader.records([run_id]))):
        return []
    refreshed = []
    for commit, pull in _commits_at_work_since(bot, forge, min(record.created_at for record in repeats), own_pull):
        # A status may have begun to wait since this process last read the list.
        bot.reader.reread_statuses(commit)
        histories = bot.reader.histories(commit)
        waiting = [context for context, history in histories.items() if waits_for(history.current, run_id)]
        if snapshots := list(filter(None, [bot.statuses.refresh_verdict(commit, context) for context in waiting])):
            refreshed.append(commit)
            if pull and pull.head == commit and waiting[0] == bot.policy.gate:
                Conversation(bot, pull.number).show(with_details(bot, commit_report(bot, commit, snapshots, pull)))
    return refreshed


def _commits_at_work_since(
    bot: Bot, forge: HostedForge, since: Time, own_pull: int | None
) -> Iterator[tuple[str, PullRequest | None]]:
    """Each commit on which the bot may have written a status since that time, with its pull request."""
    # One more day is allowed, because `reconcile` writes a run's status some time after the run has ended.
    runs = forge.recent_runs(since - _LONGEST_PIPELINE)
    runs = [run for run in runs if run.updated_at >= since - DAY or not run.has_ended]
    yield from dict.fromkeys((run.commit, None) for run in runs if not run.pull)
    for number in dict.fromkeys(filter(None, [own_pull, *(run.pull for run in runs)])):
        with suppress(NotFound):
            pull = forge.pull(number)
            commits = dict.fromkeys([pull.head, *Conversation(bot, number).recent_commits])
            yield from ((commit, pull) for commit in commits)
