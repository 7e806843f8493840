"""What a new user does: runs `init`, reads the matrix, and tries it."""

import os
import re

import yaml

from ci_bot.compile.toolkit import DEFAULT_RELEASE, find_toolkit
from ci_bot.git import Repository
from ci_bot.onboarding.install import install

ONE_ARCH = {"Dockerfile": "ENV TORCH_CUDA_ARCH_LIST=8.0\n"}


def init(project, files):
    done = install(Repository(project.write(files).root), None, print)
    matrix = yaml.safe_load((project.root / "arch_matrix.yaml").read_text())
    return matrix, done.left_out, "\n".join(map(str, done.warnings))


def passed_jobs(project, **options):
    done = project.run("local", "/bot run", "--json", **options)
    assert done.json["gate"]["state"] == "success", done.output
    return [job["id"] for job in done.json["jobs"]]


def edit_matrix(project, change):
    file = project.root / "arch_matrix.yaml"
    file.write_text(change(file.read_text()))


def uncomment(project, target):
    block = re.compile(rf"^  # {target}:\n(  #   .*\n)+", re.MULTILINE)
    edit_matrix(project, lambda text: block.sub(lambda match: re.sub(r"(?m)^  # ", "  ", match[0]), text))


def with_this_machines_toolkit(project):
    """Takes `toolkit` out of the matrix, so that a test downloads nothing. Returns the variables that it would set."""
    edit_matrix(project, lambda text: text.replace(f'    toolkit: "{DEFAULT_RELEASE}"\n', ""))
    home = find_toolkit(os.environ).home
    return {"CUDA_HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}", "LIBRARY_PATH": f"{home}/lib"}
