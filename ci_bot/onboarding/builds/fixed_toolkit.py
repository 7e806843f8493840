"""Deals with a build that calls nvcc by a fixed path, which no variable can change."""

import re

from ci_bot.model.image import Problem

FOLDER = r"/(?:usr/local|opt)/cuda[\w.-]*"
_USUAL = "/usr/local/cuda"
_NVCC = re.compile(rf"({FOLDER})/bin/nvcc")
LINK_LINE = f'if [ "$RUNNER_ENVIRONMENT" = github-hosted ]; then sudo ln -sT "$CUDA_HOME" {_USUAL}; fi'


def link_lines(script: str) -> list[str]:
    """Returns lines for `setup` that put the job's toolkit at the usual path, if the script calls nvcc there.

    They act only on a hosted runner, which is thrown away after the job. A machine with a toolkit has that path anyway.
    """
    return [LINK_LINE] if _USUAL in _NVCC.findall(script) else []


def obstacle_in(script: str, path: str, line: int | None = None) -> Problem | None:
    """Returns the obstacle of a build that calls the nvcc of one particular installation, if this one does."""
    folder = next((each for each in _NVCC.findall(script) if each != _USUAL), None)
    message = f"the build calls {folder}/bin/nvcc, which a hosted runner lacks. Take the folder from CUDA_HOME."
    return Problem(message, path, line) if folder else None
