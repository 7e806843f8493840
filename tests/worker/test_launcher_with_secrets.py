"""A launched test gets its secrets, and however its job ends, it leaves none behind."""

import os
import signal
from functools import partial

import pytest

from ci_bot.matrix.secrets import grant_secrets
from ci_bot.model import wire
from ci_bot.worker.failure import ClusterJobInterrupted
from ci_bot.worker.host import RunnerLimits
from tests.worker.rig import said, warned
from tests.worker.test_launcher import through

VALUE = "made-up-value-4711"
LEAK = 'echo "got $MODELS" | tee kept.log "$CI_BOT_OUT/log"\n'


@pytest.fixture(autouse=True)
def _handed_over(monkeypatch):
    monkeypatch.setenv("CI_BOT_SECRET_MODELS", VALUE)


def run(rig, script, keys="secrets: MODELS", launcher='export LAUNCHER=$$; "$@"'):
    (rig.project.root / "t.sh").write_text(script)
    jobs = rig.plan(f"t: {{test: bash -e t.sh, gpus: 0, artifacts: '*.log', {keys}}}", runner=through(launcher))
    (result,) = rig.start(grant_secrets(jobs, ["MODELS"]), host=RunnerLimits(secret_prefix="CI_BOT_SECRET_"))
    assert VALUE.encode() not in wire.to_json(result)
    return result


def assert_nothing_is_left(rig):
    files = [path for folder in (rig.out, rig.scratch) for path in folder.rglob("*") if path.is_file()]
    assert [path for path in files if VALUE.encode() in path.read_bytes()] == []
    assert "got ***" in rig.log()
    assert not any(VALUE in line for line in rig.log())


def test_the_secret_is_in_no_command_line_no_file_and_not_with_the_launcher(rig):
    places = f"/proc/[0-9]*/cmdline /proc/$LAUNCHER/environ {rig.out} {rig.scratch}"
    result = run(rig, f'test -z "$(grep -rlsF -f <(echo "$MODELS") {places})"\n{LEAK}')
    assert result.state == "passed"
    assert_nothing_is_left(rig)


def test_a_lost_allocation_leaves_no_secret(rig):
    result = run(rig, f"{LEAK}sleep 1; kill -9 $LAUNCHER; sleep 60")
    assert (result.fault, "was lost" in said(result)) == ("runner", True)
    assert_nothing_is_left(rig)


def test_an_interrupt_leaves_no_secret(rig, request):
    # A suite that was started in the background ignores SIGINT.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    with pytest.raises(ClusterJobInterrupted):
        run(rig, f"{LEAK}sleep 1; kill -INT {os.getpid()}; sleep 60")
    assert_nothing_is_left(rig)


def test_the_files_of_an_earlier_attempt_are_searched_too(rig):
    result = run(rig, f"test -e once && exit\ntouch once\n{LEAK}exit 1", "secrets: MODELS, retries: 1")
    assert (result.state, result.retries) == ("passed", 1)
    assert "attempts~/1/log: this file is withheld" in warned(result)
    assert_nothing_is_left(rig)


@pytest.mark.parametrize(("keys", "shown"), [("", "got none"), ("secrets: MODELS", "got ***")])
def test_no_job_inherits_a_secret_from_the_node(rig, keys, shown):
    """A launcher that starts a login shell gets whatever the profile on the node exports."""
    run(rig, 'echo "got ${MODELS-none}"', keys, launcher='MODELS=of-the-node "$@"')
    assert rig.log() == [shown]
