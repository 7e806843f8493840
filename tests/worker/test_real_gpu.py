"""What only a real GPU can show."""

import os

import pytest

from ci_bot.binaries.cubin import read_cubin
from ci_bot.machine.gpu import CudaDriver
from ci_bot.model.image import GpuImage
from ci_bot.model.runner import Runner
from tests.support.project import kernel
from tests.worker.examples import edit, states, tools, with_example, with_kernels
from tests.worker.rig import said

pytestmark = pytest.mark.gpu

EXAMPLES = """
    t:
      sources: [examples/kernels/reduce.cu, examples/kernels/matmul.cu]
      compiler: nvrtc
    u:
      needs: t
      test: python3 examples/checks/run.py "$CI_BOT_IN"
      timeout_minutes: %s
"""


def runner_with(arch):
    return Runner(name="gpu", labels=("gpu",), arch=str(arch))


@pytest.fixture
def run_examples(rig, gpu, monkeypatch):
    with_kernels(rig.project)
    monkeypatch.setenv("PATH", tools()["PATH"])

    def run(minutes=5):
        return rig.run(EXAMPLES % minutes, archs=str(gpu.arch), runner=runner_with(gpu.arch))[1]

    return run


@pytest.fixture
def hopper(gpu):
    if gpu.arch.number != 90:
        pytest.skip("this GPU is no Hopper")


def test_the_examples_give_the_right_numbers(rig, run_examples):
    result = run_examples()
    assert (result.state, rig.log(result.job_id)) == ("passed", ["matmul: ok", "reduce: ok"])


def test_a_wrong_result_fails_its_test_by_name(rig, run_examples):
    edit(rig.project, "examples/kernels/matmul.cu", "= sum;", "= sum + (row == 36);")
    result = run_examples()
    assert (result.state, result.fault) == ("failed", None)
    assert [test.name for test in result.failed_tests] == ["examples.matmul"]


def test_a_kernel_that_faults_is_the_changes_failure(rig, run_examples):
    edit(rig.project, "examples/kernels/reduce.cu", "atomicAdd(total,", "atomicAdd(total + (1ll << 40),")
    result = run_examples()
    assert (result.state, result.fault) == ("failed", None)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in result.failed_tests[0].message


def test_a_kernel_that_outlasts_the_timeout_is_the_changes_failure(rig, run_examples):
    spin = "for (const long long start = clock64(); clock64() - start < 40'000'000'000;);"
    edit(rig.project, "examples/kernels/reduce.cu", "sum = block_sum", f"{spin} sum = block_sum")
    result = run_examples(minutes=0.1)
    assert (result.state, result.fault) == ("failed", None)
    assert "timed out" in said(result)


def test_a_hidden_gpu_is_the_runners_fault(rig, gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = rig.test("true", archs=str(gpu.arch), runner=runner_with(gpu.arch))
    assert result.fault == "runner"
    assert "CUDA_VISIBLE_DEVICES" in said(result)


def test_another_gpu_than_the_policys_is_the_runners_fault(rig, gpu):
    other = "9.0" if gpu.arch.number == 80 else "8.0"
    result = rig.test("true", archs=other, runner=runner_with(other))
    assert result.fault == "runner"
    assert f"GPU 0 is {gpu}, and the policy says {other}" in said(result)


def test_the_driver_refuses_code_whose_label_is_wrong(gpu, built):
    code = built["90" if gpu.arch.major == 8 else "80"]
    mislabelled = GpuImage("k.cubin", "cubin", gpu.arch, read_cubin(code, "k.cubin").kernels)
    with CudaDriver(os.environ) as driver:
        (problem,) = driver.load([(mislabelled, code)]).problems
    assert "CUDA_ERROR_NO_BINARY_FOR_GPU" in problem.message


def test_verify_loads_what_build_made(project, gpu):
    project.write(
        {
            "k.cu": kernel(),
            "arch_matrix.yaml": f"TORCH_CUDA_ARCH_LIST: {gpu.arch}+PTX\n"
            "targets: {t: {sources: k.cu, compiler: nvrtc}}",
        }
    )
    assert project.run("build", "--out", "out").status == 0
    assert project.run("verify", "out", "--load").status == 0


def test_this_repositorys_matrix_tests_both_compilers(project, hopper):
    done = with_kernels(project).run("local", "/bot run --disable-fail-fast", "--json", env=tools())
    assert done.json["gate"]["description"].startswith("8 passed, 4 on a GPU")


def test_the_setuptools_wheel_is_tested_where_it_was_not_built(project, hopper):
    done = with_example(project, "setuptools").run("local", "/bot run", "--json", env=tools())
    assert states(done) == {"wheel": "passed", "wheel-test-sm_90a": "passed"}
