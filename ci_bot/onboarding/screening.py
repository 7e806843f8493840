"""Finds out which sources the bot can compile without the project's own build.

It compiles as many as the time allows. For the rest, it goes by what `sources.py` guessed from their text.
"""

import logging
import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ci_bot.compile.cache import cache_folder
from ci_bot.compile.diagnostics import missing_header
from ci_bot.errors import EnvironmentFault, listed
from ci_bot.machine import capacity
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.sources import PYTORCH_REASON, Source, is_pytorchs, needs_whole_toolkit
from ci_bot.onboarding.trial import try_compiling

_log = logging.getLogger(__name__)


@dataclass
class TrialResults:
    """The results of the trial compiles of a project's sources."""

    archs: tuple[Arch, ...]
    #: For each source, and each architecture that it was tried for, the first error. None means that it compiled.
    outcomes: dict[str, dict[Arch, Problem | None]] = field(default_factory=lambda: defaultdict(dict))
    #: If some sources were not tried, a warning that says so and why.
    warning: str = ""

    def why_left_out(self, source: Source, files: ProjectFiles, *, must_be_tried: bool) -> str:
        """Returns why no target should build the source, or "" if one should.

        What the compiler said comes before what the text suggests, because the text may be under an `#if`.
        """
        if source.ignored:
            return f"it includes {source.ignored[0]}, which git does not keep; `setup` can make it"
        outcomes = self.outcomes[source.path].values()
        error = next(iter(outcomes), None)
        if error and None not in outcomes:
            return _reason_for(error, source, files)
        if not outcomes and source.doubt:
            return f"it was not tried, and by its text {source.doubt}"
        return (
            "no build has it, and it was not tried in full" if must_be_tried and len(outcomes) < len(self.archs) else ""
        )

    def archs_for(self, source: Source) -> tuple[Arch, ...]:
        """Returns the architectures for which the source compiled or was not tried."""
        return tuple(arch for arch in self.archs if not self.outcomes[source.path].get(arch))


def _reason_for(error: Problem, source: Source, files: ProjectFiles) -> str:
    if header := missing_header(error.message):
        if is_pytorchs(header):
            return PYTORCH_REASON
        if copies := files.ending_in(header):
            return f"it includes {header}, and does not find {copies[0]}; name that folder under `include`"
        if absent := files.absent_submodules:
            return f"it includes {header}, which may be in {listed(absent, 3)}: a submodule that is not checked out"
        return f"it includes {header}, which is neither in the repository nor in this toolkit"
    if "has no kernels" in error.message:
        return source.doubt if source.doubt not in ("", PYTORCH_REASON) else "it compiles to no kernel"
    return str(replace(error, source="")) if error.line else error.message


def _lacks_what_a_job_gets(error: Problem | None) -> bool:
    """Whether only a header was missing that the target's `libs` or `toolkit` will bring. That proves nothing."""
    message = error.message if error else ""
    return "Add `libs: [" in message or needs_whole_toolkit(missing_header(message) or "")


def try_sources(
    files: ProjectFiles, sources: Sequence[Source], archs: tuple[Arch, ...], flags: Sequence[str], seconds: float
) -> TrialResults:
    results = TrialResults(archs)
    deadline, cache = time.monotonic() + seconds, cache_folder(os.environ, fork=False)
    # Sources that include a rarely used header go first. Such a header is the likeliest to be missing, and a compile
    # that lacks a header fails at once.
    users = Counter(header for source in sources for header in source.outside)
    ordered = sorted(
        sources, key=lambda source: min((users[header] for header in source.outside), default=len(sources))
    )
    # The trials go in batches, because the compile pool prepares all that it is given before it starts any.
    size = 4 * capacity.cores()
    batches = [(arch, ordered[start : start + size]) for arch in archs for start in range(0, len(ordered), size)]
    finished = 0
    for arch, batch in batches:
        if (left := deadline - time.monotonic()) <= 0:
            break
        _log.debug("Trying to compile %d sources for %s, with %.0f s left.", len(batch), arch.sm, left)
        trials = [(source.recipe(flags), arch) for source in batch]
        try:
            ended = try_compiling(files.root, files.paths, trials, left, cache)
        except EnvironmentFault as fault:
            return TrialResults(
                archs, warning=f"no source was compiled, so the matrix is a guess from their text: {fault}"
            )
        for position, error in ended.items():
            if not _lacks_what_a_job_gets(error):
                results.outcomes[batch[position].path][arch] = error
        finished += len(ended)
    total = len(sources) * len(archs)
    if untried := total - finished:
        results.warning = f"{untried} of {total} trial compiles did not fit in {seconds:g} s. `ci-bot local` does all."
    return results
