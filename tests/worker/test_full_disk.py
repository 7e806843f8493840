"""A disk that is really full: a small one, mounted where only the test's own processes see it."""

import json
import subprocess
import sys

import pytest

from tests.support.project import ROOT

RUN = """
import json, sys
from pathlib import Path
from tests.support.project import Project
from tests.worker.rig import Rig, said

project, disk, targets = sys.argv[1:]
rig = Rig(Project(Path(project)), Path(disk))
(result,) = rig.run(targets)
print(json.dumps([result.state, result.fault, said(result)]))
"""


@pytest.fixture
def run_on_small_disk(project, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', disk]
    if subprocess.run(["env", *mounted, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot mount a file system in a namespace (unshare -rm)")

    def run(targets):
        command = [*mounted, sys.executable, "-c", RUN, project.root, disk, targets]
        return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)

    return run


@pytest.mark.parametrize(
    "keys",
    [
        "command: 'head -c 9M /dev/zero > big 2> /dev/null'",
        "command: 'head -c 9M /dev/zero > big || { rm big; false; }'",
        "command: 'head -c 3M /dev/zero > big', artifacts: big",
    ],
    ids=["still full", "cleaned up", "the bot's own write"],
)
def test_a_full_disk_is_the_runners_fault(run_on_small_disk, keys):
    state, fault, said = run_on_small_disk(f"t: {{{keys}}}")
    assert (state, fault) == ("failed", "runner")
    assert "the disk is full" in said


def test_a_checkout_that_does_not_fit(project, run_on_small_disk):
    project.write({"big": b"x" * (9 << 20)})
    assert run_on_small_disk("t: {command: 'true'}")[:2] == ["failed", "runner"]


def test_another_failure_on_a_small_disk_is_the_changes(run_on_small_disk):
    assert run_on_small_disk("t: {command: 'false'}")[:2] == ["failed", None]


@pytest.mark.parametrize("room", ["0", "8k", "24k", "48k", "96k"])
def test_a_local_run_that_fills_the_disk_says_so_and_the_next_one_works(project, tmp_path, room, run_on_small_disk):
    project.commit(
        {"arch_matrix.yaml": "TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  t: {gpus: 0, test: 'seq 20000; false'}"}
    )
    bot = f'{sys.executable} -m ci_bot local "/bot run" 2>&1; echo "status $?"'
    steps = f'cp -r "$1"/. .; echo 1 > new; cat /dev/zero > .git/filler; truncate -s -{room} .git/filler; {bot}'
    script = f'mount -t tmpfs -o size=4m none "$0"; cd "$0"; {steps}; rm .git/filler; {bot}'
    command = ["unshare", "-rm", "sh", "-c", script, tmp_path / "disk", project.root]
    first, second = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\nstatus ", 1)
    assert ("No space left" in first, "Traceback" in first, second[0]) == (True, False, "3"), first
    assert second.endswith("status 1\n"), second
