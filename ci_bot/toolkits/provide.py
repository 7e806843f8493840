"""Chooses a job's toolkit: one that this machine has, if it has all that the job asks for, or else a stored one."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from ci_bot.compile.libraries import TITLES, has_library
from ci_bot.compile.toolkit import DEFAULT_RELEASE, Toolkit, find_toolkit, toolkit_in, toolkits_of_release
from ci_bot.errors import EnvironmentFault, listed
from ci_bot.model.recipe import Recipe
from ci_bot.toolkits.pins import pinned_releases
from ci_bot.toolkits.store import stored_toolkit

_log = logging.getLogger(__name__)


def provide_toolkit(
    recipe: Recipe,
    job_env: Mapping[str, str],
    machine_env: Mapping[str, str],
    cache: Path,
    deadline: float,
    announce: Callable[[str], None],
) -> Toolkit:
    """A toolkit of the recipe's release, with its libraries. Without `toolkit`, the release is that of the machine's.

    A download sees only `machine_env`, so that the matrix cannot change how the packages are installed.
    """
    usual = None if recipe.toolkit else _usual_toolkit(job_env)
    release = recipe.toolkit or (usual.version if usual else DEFAULT_RELEASE)
    lacking = ""
    for toolkit in [usual] if usual else toolkits_of_release(release, job_env):
        if not (missing := _missing_from(toolkit, recipe)):
            return toolkit
        lacking = f"the CUDA {release} in {toolkit.home} lacks {missing}"
        _log.debug("This toolkit is passed over: %s.", lacking)
    if release not in (releases := pinned_releases()):
        raise EnvironmentFault(
            f"{lacking or f'this machine has no CUDA {release}'}, and the bot can install only {listed(releases, 20)}. "
            "Set `toolkit` to one of those, or use a runner or a `container` that has what the job needs."
        )
    return toolkit_in(stored_toolkit(release, recipe.installable_libs, cache, machine_env, deadline, announce))


def _usual_toolkit(env: Mapping[str, str]) -> Toolkit | None:
    """The toolkit that a job without `toolkit` gets, if there is one. A CUDA_HOME that is set must hold one."""
    if env.get("CUDA_HOME", "").strip():
        return find_toolkit(env)
    with suppress(EnvironmentFault):
        return find_toolkit(env)
    return None


def _missing_from(toolkit: Toolkit, recipe: Recipe) -> str:
    """What the job needs and the toolkit lacks, in words. A command may link, which `sources` never do."""
    links = bool(recipe.scripts)
    missing = [TITLES[name] for name in recipe.installable_libs if not has_library(toolkit, name, to_link=links)]
    if not toolkit.nvcc:
        missing.append("nvcc")
    if recipe.sources and recipe.compiler == "nvrtc" and not toolkit.nvrtc:
        missing.append("NVRTC")
    # NVIDIA's Python packages have no such file, so this tells them from an installed toolkit.
    if links and not any((folder / "libcudart.so").exists() for folder in toolkit.library_folders):
        missing.append("libcudart.so")
    return listed(missing)
