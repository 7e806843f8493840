"""Tries the sources of a project that is a collection of makefiles, so that one broken sample blocks no other."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace

from ci_bot.compile.cache import cache_folder
from ci_bot.compile.diagnostics import missing_header
from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.trial import try_compiling

_log = logging.getLogger(__name__)


def note_compile_errors(files: ProjectFiles, builds: Sequence[ProjectBuild], seconds: float) -> None:
    """Gives each build whose source has an error that error as its obstacle. A build that is not reached has none."""
    trials = [(build, recipe) for build in builds if build.own_archs and not build.obstacle for recipe in build.trials]
    trials.sort(key=lambda trial: trial[0].own_archs[0])
    orders = [(recipe, replace(build.own_archs[0], ptx=False)) for build, recipe in trials]
    try:
        ended = try_compiling(files.root, files.paths, orders, seconds, cache_folder(os.environ, fork=False))
    except (EnvironmentFault, InputError) as fault:
        _log.debug("The makefiles' sources were not tried: %s", fault)
        return
    for position, error in sorted(ended.items()):
        # A missing header proves nothing, because the build may make it, or the job's toolkit may bring it.
        if error and error.line and not missing_header(error.message) and "cannot find" not in error.message:
            build = trials[position][0]
            build.obstacle = replace(error, message=f"{error.message.rstrip('.')}. So {build.entry} fails.", source="")
