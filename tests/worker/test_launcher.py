"""Launchers that misbehave, and what the key does to a plan and a bill. These need no cluster."""

import os
import re
import shlex

import pytest

from ci_bot.errors import InputError
from ci_bot.machine.allocation import Allocation, AllocationFault
from ci_bot.machine.gpu import CudaDriver, GpuFault
from ci_bot.model.launcher import launcher_words
from ci_bot.model.runner import Runner
from ci_bot.policy import load_policy
from ci_bot.worker.host import RunnerLimits
from tests.support.github.runner import pretend
from tests.support.github.scene import MATRIX_FILE, POLICY_FILE
from tests.worker.rig import said


def through(script):
    """A runner whose launcher is this shell script, in which `"$@"` is the bot's command."""
    return Runner(name="cluster", labels=("login",), launcher=shlex.join(["bash", "-c", script, "bash"]))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("true", "exited with status 0 and ran nothing"),
        ('echo "$@"', "exited with status 0 and ran nothing"),
        ("echo Submitted batch job 7", 'ran nothing. It said: "Submitted batch job 7"'),
        ("kill -9 $$", "was ended by signal 9 and ran nothing"),
        ('"$@" < /dev/null', "It must pass standard input on"),
        ('"$@" | sed -u /" output 1 "/d', "lost or changed some of the node's output"),
        ('"$@"; "$@"', "started several tasks"),
        ('"$@"; echo out of memory; exit 1', 'status 1 at the end of the job. It said: "out of memory"'),
    ],
)
def test_a_launcher_that_misbehaves_is_a_runner_fault(rig, script, message):
    result = rig.test("echo all is well", "gpus: 0", runner=through(script))
    assert (result.state, result.fault) == ("failed", "runner")
    assert message in said(result)


def test_a_launcher_that_is_not_installed(rig):
    result = rig.test("true", "gpus: 0", runner=Runner(name="cluster", labels=("login",), launcher="no-such-srun"))
    assert (result.fault, "the launcher no-such-srun cannot be started" in said(result)) == ("runner", True)


def test_a_launcher_that_swallows_the_exit_status_hides_no_failure(rig):
    result = rig.test("exit 3", "gpus: 0", runner=through('"$@"; exit 0'))
    assert (result.fault, said(result)) == (None, "the test failed with exit status 3.")


def test_a_test_cannot_read_the_bots_requests(rig):
    assert rig.test('test -z "$(cat)"', "gpus: 0", runner=through('exec "$@"')).state == "passed"


def test_a_secret_is_in_no_command_line_and_no_echo(rig, tmp_path):
    launcher = through(f'echo "$@" > {tmp_path}/call; env >> {tmp_path}/call; tee /dev/stderr | "$@"')
    result = rig.test("echo ${#HF_TOKEN}", "gpus: 0\nenv: {HF_TOKEN: a-long-secret}", runner=launcher)
    assert (result.state, rig.log()) == ("passed", ["13"])
    assert "a-long-secret" not in (tmp_path / "call").read_text()


def test_the_queue_counts_toward_a_hosted_runners_own_limit(rig):
    jobs = rig.plan("t: {test: 'true', gpus: 0}", runner=through("sleep 600"))
    (result,) = rig.start(jobs, host=RunnerLimits(max_minutes=0.1))
    assert (result.fault, "gave no allocation" in said(result)) == ("runner", True)


def allocated(launcher, folder, **options):
    allocation = Allocation(launcher, folder, os.environ, **options)
    assert allocation.wait_for_node(60)
    return allocation


def test_a_node_that_falls_silent_is_a_fault_for_good(tmp_path):
    with allocated(["sh", "-c", 'sleep 600 | "$@"', "sh"], tmp_path, patience=0.3) as allocation:
        for use in (lambda: allocation.require_shared(tmp_path), allocation.finish):
            with pytest.raises(AllocationFault, match=r"did not answer within 0\.3 s"):
                use()


def test_files_that_only_the_node_sees_are_a_fault(tmp_path):
    """This path leads each process to its own working folder, so the two sides see different files there."""
    (tmp_path / "junit.xml").touch()
    with allocated(["env"], tmp_path, patience=2) as allocation:
        allocation.wait_for_same_files(tmp_path)
        with pytest.raises(AllocationFault, match="still see different files"):
            allocation.wait_for_same_files("/proc/self/cwd")


def test_a_driver_that_hangs_on_the_node_is_killed(tmp_path, driver):
    driver.trouble.write_text("hangs")
    with allocated(["env"], tmp_path) as allocation:
        with CudaDriver(os.environ, 0.3, allocation) as hung, pytest.raises(GpuFault, match="did not answer"):
            hung.check_health()
        allocation.finish()


def test_a_large_input_and_output_pass_each_other(tmp_path):
    data, echoed = os.urandom(3 << 20), b""
    with allocated(["env"], tmp_path) as allocation:
        process = allocation.start(["head", "-c", str(len(data))], os.environ, is_script=False)
        process.write(data)
        while process.status is None:
            echoed += process.read(60)
    assert echoed == data


def test_the_placeholders_are_filled_in():
    words = launcher_words("srun --gpus={gpus} -t {minutes} --comment 'a ${HOME}'\n", gpus=0, minutes=25)
    assert words == ["srun", "--gpus=0", "-t", "25", "--comment", "a ${HOME}"]


@pytest.mark.parametrize(
    ("launcher", "message"),
    [
        ("srun --gpus={gpu}", "has {gpu}, which the bot does not know"),
        ("module load slurm && srun", "no shell runs it"),
        ("srun > log", "no shell runs it"),
        ("srun 'a", "ends inside a quotation"),
        (" ", "names no program"),
    ],
)
def test_a_bad_launcher_is_refused_with_its_line(launcher, message):
    with pytest.raises(InputError) as refusal:
        load_policy(f'runners:\n- name: r\n  labels: r\n  launcher: "{launcher}"'.encode())
    assert (":4:" in str(refusal.value), message in str(refusal.value)) == (True, True)


def pull_on_a_cluster(github, minutes=100, launcher="srun"):
    runners = f'runners: [{{name: r, arch: "8.0", labels: login, launcher: {launcher}}}]'
    targets = "k: {command: make, timeout_minutes: 20}\n  t: {test: ./check, inputs: check, timeout_minutes: 20}"
    policy = f"{runners}\nqueue_timeout_minutes: {minutes}"
    github.commit({"check": "", POLICY_FILE: policy, MATRIX_FILE: f"TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  {targets}"})
    return github.open_pull()


def test_the_workflows_limit_allows_for_the_queue_only_where_a_job_joins_it(github):
    pipeline = pull_on_a_cluster(github).comment("/bot run")
    assert [pipeline.entry(job)["timeout_minutes"] for job in ("k-sm_80", "t-sm_80")] == [50, 150]


def test_the_launcher_is_part_of_the_fingerprint_and_the_queues_limit_is_not(github):
    policies = [(100, "srun"), (200, "srun"), (100, "srun -p other")]
    names = [pull_on_a_cluster(github, *policy).comment("/bot run").entry("t-sm_80")["name"] for policy in policies]
    assert names[0] == names[1] != names[2]


def test_reconcile_leaves_a_job_in_the_clusters_queue_and_those_behind_it(github):
    pipeline = pull_on_a_cluster(github).comment("/bot run").start_job("t-sm_80")
    github.age(minutes=140)
    github.reconcile()
    assert not pipeline.cancelled


@pytest.mark.parametrize(
    ("queued", "bill"),
    [
        (7200, "Queued 2 h 0 min · GPU runners held 10 min"),
        (1e300, "Queued 2 h 10 min · GPU runners held 0 s"),
        (float("nan"), "GPU runners held 2 h 10 min"),
    ],
)
def test_the_clusters_queue_is_billed_as_queued(github, queued, bill):
    pipeline = pull_on_a_cluster(github).comment("/bot run --stage-list t")
    assert bill in pipeline.end_job("t-sm_80", seconds=7800, result={"queued_seconds": queued}).finish().reply


def test_a_job_that_fail_fast_took_out_of_the_queue_is_billed_as_queued(github):
    pipeline = pull_on_a_cluster(github).comment("/bot run").start_job("t-sm_80")
    github.age(hours=2)
    entry, waited = pipeline.entry("t-sm_80"), {"state": "cancelled", "queued_seconds": 7200}
    github.repo.add_artifact(
        pipeline.run, entry["result_artifact"], pretend(entry, False, waited)[entry["result_artifact"]]
    )
    reply = pipeline.end_job("k-sm_80", "failure").finish().reply
    assert re.search(r"Queued 4 h 0 min · GPU runners held \d+ s", reply)
