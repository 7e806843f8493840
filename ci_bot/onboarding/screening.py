"""Which sources the bot can compile on their own: by trial as far as the time goes, and by their text beyond."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ci_bot.compile.cache import cache_folder
from ci_bot.compile.diagnostics import missing_header
from ci_bot.errors import EnvironmentFault
from ci_bot.machine import capacity
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.sources import Source
from ci_bot.onboarding.trial import try_compiling


@dataclass
class Screening:
    archs: tuple[Arch, ...]
    #: For each source and each architecture that it was tried for, its first error or None.
    outcomes: dict[str, dict[Arch, Problem | None]] = field(default_factory=lambda: defaultdict(dict))
    #: What was not tried, and why.
    gap: str = ""

    def why_not(self, source: Source) -> str:
        """Why the source belongs in no target; empty if it belongs in one."""
        if source.ignored:
            return f"it includes {source.ignored[0]}, which git does not keep; `setup` can make it"
        outcomes = self.outcomes[source.path].values()
        if None in outcomes:
            return ""
        error = next(iter(outcomes), None)
        if source.doubt or error is None:
            return source.doubt
        if header := missing_header(error.message):
            return f"it includes {header}, which is neither in the repository nor in this toolkit"
        return str(replace(error, source="")) if error.line else error.message

    def archs_for(self, source: Source) -> tuple[Arch, ...]:
        return tuple(arch for arch in self.archs if not self.outcomes[source.path].get(arch))

    @property
    def missing_headers(self) -> set[str]:
        errors = (error for outcomes in self.outcomes.values() for error in outcomes.values() if error)
        return set(filter(None, (missing_header(error.message) for error in errors)))


def try_sources(
    files: ProjectFiles, sources: Sequence[Source], archs: tuple[Arch, ...], flags: Sequence[str], seconds: float
) -> Screening:
    screening = Screening(archs)
    deadline, cache = time.monotonic() + seconds, cache_folder(os.environ, fork=False)
    # A header that few sources include is the likeliest to be missing, and that shows at once.
    users = Counter(header for source in sources for header in source.outside)
    ordered = sorted(
        sources, key=lambda source: min((users[header] for header in source.outside), default=len(sources))
    )
    # In batches, because the pool prepares all its orders before it starts one.
    size = 4 * capacity.cores()
    batches = [(arch, ordered[start : start + size]) for arch in archs for start in range(0, len(ordered), size)]
    for arch, batch in batches:
        if (left := deadline - time.monotonic()) <= 0:
            break
        trials = [(source.recipe(flags), arch) for source in batch]
        try:
            ended = try_compiling(files.root, files.paths, trials, left, cache)
        except EnvironmentFault as fault:
            return Screening(archs, gap=f"no source was compiled, so the matrix is a guess from their text: {fault}")
        for position, error in ended.items():
            screening.outcomes[batch[position].path][arch] = error
    total = len(sources) * len(archs)
    if untried := total - sum(map(len, screening.outcomes.values())):
        screening.gap = f"{untried} of {total} trial compiles did not fit in {seconds:g} s. `ci-bot local` does all."
    return screening
