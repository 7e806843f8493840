"""Writes a commit's statuses, and reads where they stand."""

from contextlib import nullcontext, suppress
from dataclasses import replace

from ci_bot import gate
from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.gate import Standing
from ci_bot.handlers.bot import Bot
from ci_bot.model.checklist import Checklist
from ci_bot.model.evidence import Evidence
from ci_bot.model.index import Entry, Index, Status

MAX_WRITES = 4


def settle(bot: Bot, commit: str, context: str, entry: Entry) -> Standing:
    """Adds the entry to the index and sets the status, again if another writer came between the read and the write."""
    for _ in range(MAX_WRITES):
        before = bot.ledger.index(commit, context)
        standing = _judge(bot, commit, context, replace(before, writing=entry), entry)
        bot.forge.set_status(commit, standing.status, after=before.last_id)
        after = Index.of(bot.ledger.statuses(commit, fresh=True), context)
        written = [status for status in after.statuses if status.id > before.last_id]
        if all(status.url == standing.status.url for status in written):
            return standing
        bot.ledger.forget_runs(but=bot.run_id)
    raise EnvironmentFault(f"other runs keep writing {context} on {commit}. Give the command again once they are done.")


def _judge(bot: Bot, commit: str, context: str, index: Index, entry: Entry) -> Standing:
    """The status that the index calls for, as `entry`'s run would write it."""
    checklist, evidence = Checklist(), Evidence()
    # A skip needs neither, and must work on the day when GitHub cannot give them.
    with suppress(EnvironmentFault) if gate.skip_in_force(index) else nullcontext():
        checklist = bot.checklist(commit, context, index.deciding or entry)
        evidence = bot.ledger.evidence(index)
    verdict = gate.decide(index, checklist, evidence, bot.policy.prefix)
    url = f"{bot.forge.run_url(verdict.run_id or entry.run_id)}?{entry.query()}"
    return Standing(Status(context, verdict.state, verdict.description, url), index, checklist, evidence)


def refuse_second_attempt(bot: Bot, commit: str, context: str) -> None:
    """It must fail the run: `reconcile` passes over one that succeeded, whose first report may have been lost."""
    if bot.ledger.index(commit, context).entry_of(bot.run_id):
        raise InputError('This run has had its pipeline. Use "Re-run failed jobs", or start a new run.')


def write_error(bot: Bot, commit: str, context: str, cause: str, run_id: int) -> Status:
    """For an event that could not be planned: nobody reads a reply, and a merge queue would wait for the gate."""
    status = Status(context, "error", gate.fit_description(cause), bot.forge.run_url(run_id))
    bot.forge.set_status(commit, status, after=bot.ledger.index(commit, context).last_id)
    return status


def hint(bot: Bot) -> Status:
    """The gate of a commit on which nothing has run."""
    description = f"Comment {bot.policy.prefix} run to build and test this commit"
    return Status(bot.policy.gate, "pending", description, bot.forge.run_url(bot.run_id))


def current_status(bot: Bot, commit: str) -> Status:
    return bot.ledger.index(commit, bot.policy.gate).current or hint(bot)


def observe(bot: Bot, commit: str, context: str, unrun: Checklist) -> Standing:
    """The status as it stands. `unrun` is what it requires where nothing has been done to the commit yet."""
    index = bot.ledger.index(commit, context)
    checklist = bot.checklist(commit, context, index.deciding) if index.deciding else unrun
    return Standing(index.current or hint(bot), index, checklist, bot.ledger.evidence(index))
