"""Whether a failure is the runner's or the change's, with a fake driver. test_real_gpu.py uses a real one."""

import os

import pytest

from ci_bot.binaries.cubin import read_cubin
from ci_bot.binaries.ptx import read_ptx
from ci_bot.machine.gpu import CudaDriver, Gpu, GpuFault, find_gpus
from ci_bot.model.arch import Arch
from tests.support.project import kernel
from tests.worker.rig import H100, said, warned

KERNELS = "t: {sources: '*.cu', compiler: nvrtc%s}"


@pytest.fixture(autouse=True)
def _kernels(rig, driver):
    rig.project.write({"a.cu": kernel(), "b.cu": kernel("other")})


def test_the_visible_gpus_are_found_in_order(monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "80 86 120")
    monkeypatch.setenv("FAKE_CUDA", "12080")
    found = find_gpus({**os.environ, "CUDA_VISIBLE_DEVICES": "2,0"})
    assert found == [Gpu("Fake GPU", Arch(120), (12, 8)), Gpu("Fake GPU", Arch(80), (12, 8))]


def test_a_driver_that_crashes_has_no_gpus(driver):
    driver.trouble.write_text("crashes")
    assert find_gpus(os.environ) == []


def test_a_driver_that_hangs_is_given_up_on(driver):
    driver.trouble.write_text("hangs")
    with CudaDriver(os.environ, patience=0.3) as hung, pytest.raises(GpuFault, match=r"did not answer within 0\.3 s"):
        hung.check_health()


def test_only_code_that_a_gpu_here_can_run_is_loaded(driver, built):
    images = [(read_cubin(built[sm], sm), built[sm]) for sm in ("80", "90")]
    with CudaDriver(os.environ) as loader:
        loaded = loader.load([*images, (read_ptx(built["ptx"], "ptx"), built["ptx"])])
    assert (loaded.count, loaded.problems, driver.cubins_loaded) == (2, (), 1)


def test_ptx_that_is_too_new_for_the_driver(driver, built):
    driver.trouble.write_text("refuses-code")
    with CudaDriver(os.environ) as loader, pytest.raises(GpuFault, match="driver is too old"):
        loader.load([(read_ptx(built["ptx"], "k.ptx"), built["ptx"])])


def test_every_cubin_is_loaded_before_the_test(rig):
    (result,) = rig.run(KERNELS % ", test: 'cat $FAKE_LOADS'", runner=H100)
    assert (result.state, rig.log()[-2:]) == ("passed", ["cubin", "cubin"])


def test_what_a_job_receives_is_loaded_too(rig, driver):
    maker, user = rig.plan(KERNELS % "" + "\nu: {needs: t, test: 'true'}", runner=H100)
    rig.start([maker])
    assert driver.cubins_loaded == 2
    assert rig.start([user], received={maker.id: rig.out / maker.id})[0].state == "passed"
    assert driver.cubins_loaded == 4


@pytest.mark.parametrize(
    ("env", "keys", "words"),
    [
        ({"FAKE_GPUS": ""}, "", "CUDA_ERROR_NO_DEVICE"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "", 'CUDA_VISIBLE_DEVICES is ""'),
        ({"FAKE_GPUS": "80"}, "", "GPU 0 is Fake GPU (8.0), and the policy says 9.0"),
        ({"FAKE_GPUS": "90 80"}, ", gpus: 2", "GPU 1 is Fake GPU (8.0)"),
        ({"FAKE_GPUS": "90 90", "CUDA_VISIBLE_DEVICES": "1"}, ", gpus: 2", "needs 2 GPUs, and finds 1"),
    ],
)
def test_missing_or_other_gpus_fail_the_job_before_it_builds(rig, monkeypatch, env, keys, words):
    for name, value in {**env, "RUNNER_NAME": "rack-7"}.items():
        monkeypatch.setenv(name, value)
    (result,) = rig.run(KERNELS % f", test: 'true'{keys}", runner=H100)
    assert (result.state, result.fault, result.runner_name) == ("failed", "runner", "rack-7")
    assert words in said(result)
    assert rig.heard.steps["t-sm_90"] == ["checking out"]


@pytest.mark.parametrize(
    ("trouble", "words"),
    [("crashes", "driver crashed"), ("miscounts", "gave 7 in place of 10416"), ("is-full", "OUT_OF_MEMORY")],
)
def test_an_unhealthy_gpu_fails_the_job_without_its_test(rig, driver, trouble, words):
    driver.trouble.write_text(trouble)
    result = rig.test("echo tested", runner=H100)
    assert (result.fault, rig.log()) == ("runner", [])
    assert words in said(result)


def test_a_failed_test_on_a_healthy_gpu_is_the_changes(rig):
    result = rig.test("false", runner=H100)
    assert (result.state, result.fault) == ("failed", None)


def test_a_gpu_that_broke_during_a_failed_test_is_the_runners_fault(rig):
    result = rig.test('echo miscounts | tee "$FAKE_TROUBLE"; false', runner=H100)
    assert (result.fault, result.log_tail) == ("runner", "miscounts")
    assert said(result).startswith("after the test, GPU 0")


def test_a_target_that_hides_the_gpu_is_itself_to_blame(rig):
    result = rig.test("true", "env: {CUDA_VISIBLE_DEVICES: ''}", runner=H100)
    assert (result.state, result.fault) == ("failed", None)
    assert "the target's CUDA_VISIBLE_DEVICES" in said(result)


@pytest.mark.parametrize("trouble", ["refuses-code", "crashes-on-code"])
@pytest.mark.parametrize("keys", ["", ", test: 'true'"])
def test_code_that_a_healthy_driver_does_not_take_is_the_changes(rig, driver, trouble, keys):
    driver.trouble.write_text(trouble)
    (result,) = rig.run(KERNELS % keys, runner=H100)
    assert (result.state, result.fault) == ("failed", None)
    assert [problem.path for problem in result.problems] == ["a_sm_90.cubin.tar.zst", "b_sm_90.cubin.tar.zst"]


@pytest.mark.parametrize(
    ("trouble", "test", "fault"), [("refuses-code", "true", "runner"), ("", "false", "runner"), ("", "true", None)]
)
def test_a_driver_older_than_the_code_is_to_blame_for_a_failure(rig, driver, monkeypatch, trouble, test, fault):
    monkeypatch.setenv("FAKE_CUDA", "11080")
    driver.trouble.write_text(trouble)
    (result,) = rig.run(KERNELS % f", test: '{test}'", runner=H100)
    assert (result.state, result.fault) == ("failed" if fault else "passed", fault)
    assert ("it supports CUDA 11.8" in said(result)) == bool(fault)


@pytest.mark.parametrize(("gpus", "words"), [("", "no GPU is usable"), ("80", "the policy says 9.0")])
def test_a_runner_unlike_its_policy_fails_jobs_that_need_no_gpu_too(rig, monkeypatch, gpus, words):
    monkeypatch.setenv("FAKE_GPUS", gpus)
    for result in rig.run(KERNELS % "", archs="8.0;9.0", runner=H100):
        assert (result.state, result.fault, result.compiled + result.cached) == ("failed", "runner", 0)
        assert words in said(result)


def test_a_job_that_needs_no_gpu_may_hide_it_from_its_commands(rig):
    result = rig.test("true", "gpus: 0\nenv: {CUDA_VISIBLE_DEVICES: ''}", runner=H100)
    assert result.state == "passed"


def test_a_job_that_needs_no_gpu_passes_beside_a_busy_one_and_says_so(rig, driver):
    driver.trouble.write_text("is-full")
    ampere, hopper = rig.run(KERNELS % "", archs="8.0;9.0", runner=H100)
    assert (ampere.state, ampere.warnings, hopper.state) == ("passed", (), "passed")
    assert "not loaded on a GPU" in warned(hopper)


def test_an_error_of_the_driver_that_is_not_about_the_code_is_the_runners(rig, driver):
    driver.trouble.write_text("falls-off-the-bus")
    (result,) = rig.run(KERNELS % ", test: 'true'", runner=H100)
    assert (result.fault, "CUDA_ERROR_UNKNOWN" in said(result)) == ("runner", True)
