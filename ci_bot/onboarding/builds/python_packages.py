"""Chooses the Python packages that a build needs, and writes the lines that install them for one job."""

import re
import shlex
from collections.abc import Iterable

#: Each job makes this environment in its own checkout. The dot keeps setuptools from taking it for a package.
VENV = ".ci-venv"
ACTIVATE = f". {VENV}/bin/activate"

#: The first PyTorch that PyPI has for CUDA 13. It also still compiles as C++17, which many extensions ask for.
_TORCH_FOR_CUDA_13 = (2, 11)
_NAME = re.compile(r"[\w.-]+")
_BOUND = re.compile(r"(==|~=|>=|>|<=|<)\s*(\d+)(?:\.(\d+))?")


def name_of(requirement: str) -> str:
    name = _NAME.match(requirement.strip())
    return name[0].lower().replace("_", "-") if name else ""


def torch_requirement(asked: str) -> str:
    """Returns the PyTorch to build with, given what the project asks for.

    PyTorch refuses a toolkit of another major release than its own, so an older pin of the project's cannot be kept.
    """
    lowest = [(int(major), int(minor or 0)) for sign, major, minor in _BOUND.findall(asked) if "<" not in sign]
    if any(version > _TORCH_FOR_CUDA_13 for version in lowest):
        return asked
    return "torch=={}.{}.*".format(*_TORCH_FOR_CUDA_13)


def wants_older_torch(asked: str) -> bool:
    return any(
        (int(major), int(minor or 0)) < _TORCH_FOR_CUDA_13 or (sign, int(major), int(minor or 0)) == ("<", 2, 11)
        for sign, major, minor in _BOUND.findall(asked)
        if sign in ("==", "<", "<=")
    )


def venv_lines(requirements: Iterable[str]) -> list[str]:
    """Returns lines for `setup`. Of several requirements for one package, the first counts."""
    by_name: dict[str, str] = {}
    for requirement in requirements:
        by_name.setdefault(name_of(requirement), requirement)
    return [f"python3 -m venv {VENV}", f"{VENV}/bin/pip install --quiet {shlex.join(by_name.values())}"]
