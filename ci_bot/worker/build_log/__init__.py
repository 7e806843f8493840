"""Finds out from the output of a `setup` or a `command` why it failed. Start with `BuildLog` below.

Under `make -j`, the end of a log is often another file's warnings, so the whole log is read as it is printed.
`errors.py` recognizes the errors, `places.py` finds their files in the repository, and `remedies.py` adds what to do.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from ci_bot.compile.ptxas_warnings import PtxasWarnings
from ci_bot.model.image import Problem
from ci_bot.model.recipe import Recipe
from ci_bot.worker.build_log.errors import ErrorCollector, LoggedError
from ci_bot.worker.build_log.places import PlaceFinder
from ci_bot.worker.build_log.remedies import remedy_for

#: This leaves room for the place and the remedy in what the comment shows of a problem.
MAX_MESSAGE_CHARACTERS = 380

# Compilers print colours, and gcc also prints links.
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\]8;[^\x07\x1b]*(?:\x07|\x1b\\))")
# These names differ in every run, and the comment shows a failure once only if its text is the same in each job.
_TEMPORARY_FILE = re.compile(r"(?:/[\w./-]{0,200})?\btmpxft_[0-9a-f]+_[0-9a-f]+(?:-\d+_)?|/tmp/cc\w{6}(?=\.o)")


class BuildLog:
    """Reads a build's output line by line. What it keeps does not grow with the log."""

    def __init__(self) -> None:
        self._errors = ErrorCollector()
        self._ptxas = PtxasWarnings()

    def read(self, line: str) -> None:
        if "\x1b" in line:
            line = _TERMINAL_CODES.sub("", line)
        self._errors.read(line)
        self._ptxas.read(line)

    def warnings(self) -> list[Problem]:
        return self._ptxas.problems()

    def errors(self, recipe: Recipe, root: Path, paths: Sequence[str]) -> list[Problem]:
        """The first error of each file, in the order of the log, and then the errors that name no file."""
        places = PlaceFinder(root, paths)
        problems: dict[str, Problem] = {}
        for error in self._errors.found:
            problem = _problem(error, places, recipe)
            problems.setdefault(problem.path or problem.message, problem)
        more = [Problem("more files have errors. See the log.")] * self._errors.has_more
        return sorted([*problems.values(), *more], key=lambda problem: not problem.path)


def _problem(error: LoggedError, places: PlaceFinder, recipe: Recipe) -> Problem:
    place = places.of(error)
    message = place.note + _TEMPORARY_FILE.sub("", places.without_root(error.message))
    if len(message) > MAX_MESSAGE_CHARACTERS:
        message = f"{message[:MAX_MESSAGE_CHARACTERS]}..."
    if remedy := remedy_for(error.message, recipe):
        message = f"{message.rstrip('.')}. {remedy}"
    return Problem(message, place.path, place.line, place.path)
