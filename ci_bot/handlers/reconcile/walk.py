"""Finds the runs and pull requests that need a look since the last reconcile, and hands each on."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ci_bot.bot import Bot
from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.forge import HostedForge, NotFound, WorkflowRun
from ci_bot.handlers.events.new_base import follow_base
from ci_bot.handlers.reconcile.ended import finish
from ci_bot.handlers.reconcile.running import watch
from ci_bot.model.record import DAY, Time

#: GitHub lets a run be re-run for 30 days, so an older one that has ended was seen by an earlier reconcile.
_LIFETIME_SECONDS = 32 * DAY
#: GitHub's lists can be behind, so each reconcile also covers the end of the time that the last one covered.
_OVERLAP_SECONDS = 5 * 60
_RETRY_SECONDS = DAY
_STALE = "GitHub's lists of runs are behind: they do not show this one. The next reconcile goes over the same ground."

_log = logging.getLogger(__name__)


def reconcile(bot: Bot, forge: HostedForge) -> list[str]:
    """Returns what it did, a sentence for each thing.

    A fault with one run does not hold up the others. It is raised at the end, so that the next reconcile looks again.
    """
    now, last, journal = time.time(), forge.last_reconcile(), _Journal()
    since = last - _OVERLAP_SECONDS if last else now - _LIFETIME_SECONDS
    for run in _runs_to_look_at(bot, forge, since, journal):
        deal_with_it = partial(finish, bot, forge, run) if run.has_ended else partial(watch, bot, forge, run, now)
        # A fault that lasts must not make every later reconcile go over the same ground.
        journal.enter(f"Run {run.id}", deal_with_it, try_again=now - run.updated_at < _RETRY_SECONDS)
    # Two changes of base are seen only here. On a fork's pull request the event gets no token that can write, and when
    # GitHub changes a base by itself there is no event at all.
    for number in forge.retargeted_pulls(since):
        follow = partial(_follow_base, bot, forge, number)
        journal.enter(f"Pull request {number}", follow, try_again=last is None or now - last < _RETRY_SECONDS)
    if journal.faults:
        raise EnvironmentFault("\n".join([*journal.done, *journal.faults]))
    return journal.done


@dataclass
class _Journal:
    """What one reconcile has done, and the faults that it has met."""

    done: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def enter(self, subject: str, act: Callable[[], str | None], *, try_again: bool) -> None:
        _log.debug("%s needs a look.", subject)
        try:
            if deed := act():
                self.done.append(f"{subject}: {deed}.")
            _log.debug("%s: %s.", subject, deed or "nothing had to be done")
        except NotFound:
            self.done.append(f"{subject}: passed over, as its pull request is gone.")
        except BotError as error:
            (self.faults if try_again else self.done).append(f"{subject}: {error}")


def _runs_to_look_at(bot: Bot, forge: HostedForge, since: Time, journal: _Journal) -> list[WorkflowRun]:
    """The runs that are under way, and those that have ended without success since that time."""
    listed = forge.runs_under_way()
    # These lists come from a search index, which has at times been days behind. This very run is under way, so if the
    # list lacks it, the list is stale.
    is_stale = not forge.has_listed(bot.run_id) and forge.ended_at(bot.run_id) is None
    for _ in forge.pauses(patient=True) if is_stale else ():
        listed = forge.runs_under_way()
        if not (is_stale := not forge.has_listed(bot.run_id)):
            break
    listed += forge.unsuccessful_runs(since - _LIFETIME_SECONDS)
    if is_stale:
        journal.faults.append(_STALE)
        listed += forge.recent_runs(since - DAY)
    # A run can be in several lists, and the list that was read last counts.
    runs = sorted({run.id: run for run in listed}.values(), key=lambda run: run.id)
    return [run for run in runs if not run.has_ended or (not run.has_succeeded and run.updated_at >= since)]


def _follow_base(bot: Bot, forge: HostedForge, number: int) -> str | None:
    pull = forge.pull(number)
    bot.reader.reread_statuses(pull.head)
    bot.reader.forget_runs(but=bot.run_id)
    return "decided its gate again, as it has another base" if follow_base(bot, pull) else None
