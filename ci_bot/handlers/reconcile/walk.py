"""Finds the runs that need a look since the last reconcile, and hands each on."""

import time

from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.handlers.bot import Bot
from ci_bot.handlers.forge import Gone, Hub
from ci_bot.handlers.reconcile.ended import finish
from ci_bot.handlers.reconcile.running import watch

#: No pipeline lives this long, so an older run that has ended was seen by an earlier reconcile.
_LIFETIME_SECONDS = 7 * 24 * 3600
#: Lists lag, so each reconcile looks a little way into the last one's time.
_OVERLAP_SECONDS = 5 * 60
_RETRY_SECONDS = 24 * 3600


def reconcile(bot: Bot, hub: Hub) -> list[str]:
    """What it did. A fault holds up no other run; it is raised at the end, so that the next reconcile looks again."""
    now, last = time.time(), hub.last_reconcile()
    done, faults = list[str](), list[str]()
    # A run that ends between the two lists is in both, and the later word counts.
    runs = {run.id: run for run in [*hub.runs_under_way(), *hub.unsuccessful_runs((last or now) - _LIFETIME_SECONDS)]}
    for _, run in sorted(runs.items()):
        if run.has_ended and last and run.updated_at < last - _OVERLAP_SECONDS:
            continue
        try:
            if deed := finish(bot, hub, run) if run.has_ended else watch(bot, hub, run, now):
                done.append(f"Run {run.id}: {deed}.")
        except Gone:
            done.append(f"Run {run.id}: passed over, as its pull request is gone.")
        except BotError as error:
            # A fault that lasts must not make every later reconcile go over the same ground.
            (faults if now - run.updated_at < _RETRY_SECONDS else done).append(f"Run {run.id}: {error}")
    if faults:
        raise EnvironmentFault("\n".join([*done, *faults]))
    return done
