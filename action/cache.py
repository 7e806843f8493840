"""With the argument `before`, readies the compile cache for the job in CI_BOT_JOB. With `after`, packs it."""

import os
import sys
from pathlib import Path

from ci_bot.compile.cache import CacheFolder, cache_folder, size_limit
from ci_bot.compile.cache_transfer import PARCEL, pack, unpack
from ci_bot.compile.ccache.program import OWN_FOLDER, find_ccache
from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.forges.github.assignments import read_assignment
from ci_bot.forges.github.workflow import WorkflowStep


def provide_ccache() -> None:
    try:
        find_ccache(os.environ)
    except EnvironmentFault:
        from ci_bot.compile.ccache.install import install_ccache

        print("This machine has no ccache that the bot can use. Getting the distribution's, for this job only.")
        try:
            install_ccache(OWN_FOLDER, os.environ)
        except EnvironmentFault as error:
            print(f"::warning::The command builds uncached, because {error}")


def main(moment: str) -> None:
    assignment = read_assignment(WorkflowStep(os.environ))
    cache = CacheFolder(cache_folder(os.environ, fork=assignment.is_fork), size_limit(os.environ))
    if moment == "before":
        unpack(PARCEL, cache)
        if assignment.job.recipe.cache:
            provide_ccache()
    # A build of the base has the key of the same run's own build, and older code.
    elif not (assignment.is_fork or assignment.job.base_commit) and pack(cache, PARCEL):
        with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
            outputs.write("packed=true\n")


try:
    main(sys.argv[1])
except (BotError, OSError) as error:
    print(f"::warning::The compile cache could not be made ready or packed, so builds may be slower: {error}")
