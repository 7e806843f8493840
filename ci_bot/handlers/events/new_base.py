"""A pull request has been given another base. Compared with that one, the same commit may drop required jobs."""

from contextlib import suppress
from dataclasses import replace

from ci_bot.bot import Bot
from ci_bot.conversation.pull_request import Conversation
from ci_bot.errors import InputError
from ci_bot.forge import PullRequest
from ci_bot.gate.history import HistoryEntry
from ci_bot.gate.verdict import skip_in_force
from ci_bot.pipeline.report import commit_report


def follow_base(bot: Bot, pull: PullRequest) -> bool:
    """Decides the head's gate again if it was decided against another merge base, and says whether it did so."""
    _follow_with_tiers(bot, pull)
    history = bot.reader.history(pull.head)
    decided, before = history.deciding, history.current
    if not (pull.is_open and decided and before) or skip_in_force(history):
        return False
    # A merge queue's gate serves a pull request of the same commit, unless it rests on a benchmark.
    if not (decided.pull or _has_bench(bot, pull.head, decided)):
        return False
    # Two pull requests with the same head share its gate. The second one may shut that gate, but must not open it.
    other = decided.pull if decided.pull != pull.number else None
    if other and before.state != "success" and bot.forge.pull(other).is_open:
        return False
    pinned = replace(decided.pinned, base=bot.forge.merge_base(pull), only_reports=False)
    if pinned == decided.pinned:
        return False
    entry = HistoryEntry(bot.run_id, "retarget", pinned, pull.number)
    gate = bot.statuses.write_verdict(pull.head, bot.policy.gate, entry)
    if gate.status.description != before.description:
        report = commit_report(bot, pull.head, [gate], pull)
        Conversation(bot, pull.number).show(replace(report, note="The base has changed, and the gate with it."))
    return True


def _has_bench(bot: Bot, commit: str, entry: HistoryEntry) -> bool:
    with suppress(InputError):
        return bot.config.jobs_of(commit, entry.pinned).has_bench
    return False


def _follow_with_tiers(bot: Bot, pull: PullRequest) -> None:
    """With another base, a tier has other jobs if it has a benchmark, or if the commit takes its base's matrix."""
    for context, history in bot.reader.histories(pull.head).items():
        decided = history.deciding
        if not (pull.is_open and bot.config.tier_of(context) and decided and decided.pull == pull.number):
            continue
        has_matrix = bot.forge.file(pull.head, bot.config.paths.matrix) is not None
        if has_matrix and not _has_bench(bot, pull.head, decided):
            continue
        if (base := bot.forge.merge_base(pull)) != decided.pinned.base:
            entry = HistoryEntry(bot.run_id, "retarget", replace(decided.pinned, base=base), pull.number)
            bot.statuses.write_verdict(pull.head, context, entry)
