"""Renders the bot's short replies. Most end in `paste`, which is a command that the reader can copy."""

from collections.abc import Sequence

from ci_bot.commands.grammar import VERBS
from ci_bot.errors import BotError, listed
from ci_bot.options import OPTIONS
from ci_bot.render.engine import render


def render_help(prefix: str) -> str:
    return render("help", prefix=prefix, rules=VERBS, options=OPTIONS)


def render_refusal(cause: str, paste: str) -> str:
    return render("reply", headline="Not done.", cause=cause, run_url="", paste=paste)


def render_failure(error: Exception, run_url: str, paste: str) -> str:
    # Only the bot's own messages are known to hold no secret.
    cause = str(error) if isinstance(error, BotError) else f"It is a bug in the bot ({type(error).__name__})."
    return render(
        "reply", headline="The bot failed, through no fault of this change.", cause=cause, run_url=run_url, paste=paste
    )


def render_lost(run_url: str, paste: str) -> str:
    cause = "The run of this command ended before it could answer. If you still want it, give it again."
    return render("reply", headline="No answer came.", cause=cause, run_url=run_url, paste=paste)


def render_no_runner(run_url: str, waiting: Sequence[str], minutes: int, paste: str) -> str:
    jobs = listed(name.split()[0] for name in waiting)
    cause = f"No runner took {jobs} in {minutes} minutes. Check that one with the policy's labels is online."
    return render("reply", headline="The pipeline was cancelled.", cause=cause, run_url=run_url, paste=paste)


def render_cancelled(run_urls: Sequence[str]) -> str:
    if not run_urls:
        return "No pipeline is running, so there was nothing to cancel.\n"
    return "Cancelled " + ", ".join(f"[run {url.rpartition('/')[2]}]({url})" for url in run_urls) + ".\n"
