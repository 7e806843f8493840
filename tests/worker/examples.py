"""Copies of the projects in examples/, to run as a user would."""

import os
import shutil
import sys
from pathlib import Path

from ci_bot.compile.toolkit import find_toolkit
from tests.support.project import ROOT


def with_kernels(project):
    """Copies this repository's own matrix into the project, with the kernels and checks that it names."""
    for folder in ("examples/kernels", "examples/checks"):
        shutil.copytree(ROOT / folder, project.root / folder)
    return project.write({"arch_matrix.yaml": (ROOT / "arch_matrix.yaml").read_bytes()})


def with_example(project, name):
    shutil.copytree(ROOT / "examples" / name, project.root, dirs_exist_ok=True)
    return project


def edit(project, name, old, new):
    file = project.root / name
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def tools():
    """Variables under which a project's own build finds this Python and the toolkit."""
    home = find_toolkit(os.environ).home
    # nvcc looks for its runtime in lib64, and the toolkit from PyPI has it in lib.
    return {"PATH": f"{Path(sys.executable).parent}:{home}/bin:{os.environ['PATH']}", "LIBRARY_PATH": f"{home}/lib"}


def states(finished):
    return {job["id"]: job["state"] for job in finished.json["jobs"]}
