"""The debug log, which `-v` and GitHub's "Enable debug logging" turn on.

A module writes to it with `logging.getLogger(__name__).debug(...)`. Only the bot's own loggers are turned on, because
the HTTP libraries would log request headers and signed URLs.
"""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ci_bot.cli.output import printable
from ci_bot.masking import Masker


class _MaskingHandler(logging.Handler):
    """Writes each record to standard error, with no secret in it and no line that an Actions runner would obey."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception:
            # The standard library's own report of this mistake would print the record's values unmasked.
            text = f"The values do not fit the message {record.msg!r}."
        line = f"ci-bot: debug: {record.relativeCreated / 1000:.3f}s {record.name.removeprefix('ci_bot.')}: {text}"
        # A log that cannot be written must not fail the command. `sys.stderr` is looked up for each record, because
        # the live progress display replaces it while jobs run.
        with suppress(OSError):
            sys.stderr.write(printable(Masker(os.environ)(line)) + "\n")


_HANDLER = _MaskingHandler()


@contextmanager
def debug_log() -> Iterator[None]:
    """Turns the debug log on for the block, and then leaves the logger as it was."""
    logger = logging.getLogger("ci_bot")
    level, propagates, was_on = logger.level, logger.propagate, _HANDLER in logger.handlers
    logger.setLevel(logging.DEBUG)
    # A handler of the root logger would get the records unmasked.
    logger.propagate = False
    logger.addHandler(_HANDLER)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.propagate = propagates
        if not was_on:
            logger.removeHandler(_HANDLER)
