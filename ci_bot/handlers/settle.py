"""Writes a commit's statuses, and reads where they stand."""

from contextlib import nullcontext, suppress
from dataclasses import replace

from ci_bot import gate
from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.gate import Standing
from ci_bot.handlers.bot import Bot
from ci_bot.model.checklist import Checklist
from ci_bot.model.deleted_runs import noting_failures
from ci_bot.model.evidence import Evidence, are_repeats_finished
from ci_bot.model.index import Entry, Index, Status
from ci_bot.model.links import links_for

MAX_WRITES = 4


def settle(bot: Bot, commit: str, context: str, entry: Entry) -> Standing:
    """Adds the entry to the index and sets the status, again if another writer came between the read and the write."""
    for _ in range(MAX_WRITES):
        before = bot.ledger.index(commit, context)
        standing, parts = _judge(bot, commit, context, before, entry)
        for status in (*parts, standing.status):
            bot.forge.set_status(commit, status, after=before.last_id)
        after = Index.of(bot.ledger.statuses(commit, fresh=True), context)
        written = {status.url for status in after.statuses if status.id > before.last_id}
        is_alone = written <= {status.url for status in (*parts, standing.status)}
        if is_alone and not _awaited_run_has_moved_on(bot, standing):
            return standing
        bot.ledger.forget_runs(but=bot.run_id)
    raise EnvironmentFault(f"other runs keep writing {context} on {commit}. Give the command again once they are done.")


def settle_again(bot: Bot, commit: str, context: str) -> Standing | None:
    """Sets a status anew, with no new command. None if it has no entry, or if it stands as it should."""
    index = bot.ledger.index(commit, context)
    if not (index.entries and index.current):
        return None
    now = index.current
    due = _judge(bot, commit, context, index, index.entries[-1])[0].status
    if (due.state, due.description, due.linked_run) == (now.state, now.description, now.linked_run):
        return None
    return settle(bot, commit, context, index.entries[-1])


def _awaited_run_has_moved_on(bot: Bot, standing: Standing) -> bool:
    """That run's report looks for the statuses that wait for it, and may have looked before this one was written."""
    run_id = standing.status.linked_run
    if run_id is None or not gate.waits_for(standing.status, run_id):
        return False
    return are_repeats_finished(bot.forge.jobs(run_id))


def _judge(bot: Bot, commit: str, context: str, before: Index, entry: Entry) -> tuple[Standing, list[Status]]:
    """The status that the index calls for once it has the entry, and any statuses that must hold parts of its link."""
    if before.entry_of(entry.run_id):
        # The failures that it noted when it was first written may have passed since.
        entry = replace(entry, failed=())
    index = _with_borrowed(bot, commit, context, replace(before, writing=entry))
    checklist, evidence = Checklist(), Evidence()
    # A skip needs neither, and must work on the day when GitHub cannot give them.
    with suppress(EnvironmentFault) if gate.skip_in_force(index) else nullcontext():
        checklist = bot.checklist(commit, context, index.deciding or entry)
        evidence = bot.ledger.evidence(index)
    verdict = gate.decide(index, checklist, evidence, bot.policy.prefix)
    if verdict.state == "success" and not gate.skip_in_force(index):
        # Only a green's description says what was tested, so only a green pays for reading the jobs' own results.
        evidence = replace(evidence, ran_no_test=bot.ledger.ran_no_test(checklist.items, evidence.records))
        verdict = gate.decide(index, checklist, evidence, bot.policy.prefix)
    fields = noting_failures(entry, checklist.items, evidence, before).fields()
    *part_links, link = links_for(bot.forge.run_url(verdict.run_id or entry.run_id), fields)
    known = {status.url.partition("?")[2] for status in before.statuses}
    description = f"Recording a long command; {bot.policy.prefix} run if it stays so"
    parts = [Status(context, "pending", description, url) for url in part_links if url.partition("?")[2] not in known]
    return Standing(Status(context, verdict.state, verdict.description, link), index, checklist, evidence), parts


def _with_borrowed(bot: Bot, commit: str, context: str, index: Index) -> Index:
    """On a pull request, a tier's status takes over the gate's waivers.

    The gate takes over the last builds of its commit that no comment asked for, such as a dispatch on the branch.
    """
    if not (index.deciding and index.deciding.pull):
        return index
    indexes = bot.ledger.indexes(commit, bot.policy.gate)
    if context != bot.policy.gate:
        waivers = [entry for entry in indexes.get(bot.policy.gate, Index()).entries if entry.waives]
        return replace(index, borrowed=tuple(waivers))
    return replace(index, borrowed=tuple(entry for other in indexes.values() for entry in other.last_builds))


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
    index = _with_borrowed(bot, commit, context, bot.ledger.index(commit, context))
    checklist = bot.checklist(commit, context, index.deciding) if index.deciding else unrun
    return Standing(index.current or hint(bot), index, checklist, bot.ledger.evidence(index))
