"""Finds the runs and pull requests that need a look since the last reconcile, and hands each on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.bot import Bot
from ci_bot.forge import NotFound
from ci_bot.forge import HostedForge
from ci_bot.forge import WorkflowRun
from ci_bot.handlers.reconcile.ended import finish
from ci_bot.handlers.reconcile.running import watch
from ci_bot.handlers.events.new_base import follow_base
from ci_bot.model.record import Time

_DAY = 24 * 3600
#: GitHub lets a run be re-run for 30 days, so an older one that has ended was seen by an earlier reconcile.
_LIFETIME_SECONDS = 32 * _DAY
#: Lists lag, so each reconcile looks a little way into the last one's time.
_OVERLAP_SECONDS = 5 * 60
_RETRY_SECONDS = _DAY
_STALE = "GitHub's lists of runs are behind: they do not show this one. The next reconcile goes over the same ground."


def reconcile(bot: Bot, hub: HostedForge) -> list[str]:
    """What it did. A fault holds up no other run; it is raised at the end, so that the next reconcile looks again."""
    now, last, account = time.time(), hub.last_reconcile(), _Account()
    since = last - _OVERLAP_SECONDS if last else now - _LIFETIME_SECONDS
    for run in _runs_to_look_at(bot, hub, since, account):
        deal_with_it = partial(finish, bot, hub, run) if run.has_ended else partial(watch, bot, hub, run, now)
        # A fault that lasts must not make every later reconcile go over the same ground.
        account.enter(f"Run {run.id}", deal_with_it, try_again=now - run.updated_at < _RETRY_SECONDS)
    # The event of a fork's pull request cannot write, and a base that GitHub changes by itself makes no event.
    for number in hub.retargeted_pulls(since):
        follow = partial(_follow_base, bot, hub, number)
        account.enter(f"Pull request {number}", follow, try_again=last is None or now - last < _RETRY_SECONDS)
    if account.faults:
        raise EnvironmentFault("\n".join([*account.done, *account.faults]))
    return account.done


@dataclass
class _Account:
    done: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def enter(self, subject: str, act: Callable[[], str | None], *, try_again: bool) -> None:
        try:
            if deed := act():
                self.done.append(f"{subject}: {deed}.")
        except NotFound:
            self.done.append(f"{subject}: passed over, as its pull request is gone.")
        except BotError as error:
            (self.faults if try_again else self.done).append(f"{subject}: {error}")


def _runs_to_look_at(bot: Bot, hub: HostedForge, since: Time, account: _Account) -> list[WorkflowRun]:
    """Those under way, and those that have ended without success since that time."""
    listed = hub.runs_under_way()
    # The lists come from a search index, which has been days behind. This very run is under way, so it shows that.
    is_stale = not hub.has_listed(bot.run_id) and hub.ended_at(bot.run_id) is None
    for _ in hub.pauses(patient=True) if is_stale else ():
        listed = hub.runs_under_way()
        if not (is_stale := not hub.has_listed(bot.run_id)):
            break
    listed += hub.unsuccessful_runs(since - _LIFETIME_SECONDS)
    if is_stale:
        account.faults.append(_STALE)
        listed += hub.recent_runs(since - _DAY)
    # A run can be in several lists, and the later word counts.
    runs = sorted({run.id: run for run in listed}.values(), key=lambda run: run.id)
    return [run for run in runs if not run.has_ended or (not run.has_succeeded and run.updated_at >= since)]


def _follow_base(bot: Bot, hub: HostedForge, number: int) -> str | None:
    pull = hub.pull(number)
    bot.ledger.statuses(pull.head, fresh=True)
    bot.ledger.forget_runs(but=bot.run_id)
    return "decided its gate again, as it has another base" if follow_base(bot, pull) else None
