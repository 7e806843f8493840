"""examples/speed under `ci-bot local`, with the real driver, CUPTI and NVML. No test here depends on a close call."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.gpu

HOLD_THE_GPU = """
import ctypes, sys
cuda = ctypes.CDLL("libcuda.so.1")
print(cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def example(project, gpu):
    shutil.copytree(ROOT / "examples/speed", project.root, dirs_exist_ok=True)
    matrix = project.root / "arch_matrix.yaml"
    matrix.write_text(matrix.read_text().replace("9.0", gpu.arch.dotted).replace("2%", "25%"))
    project.commit()
    return project


def comment_after(project, patch, body="/bot run"):
    project.git("apply", f"patches/{patch}.patch")
    done = project.run("local", body, "--json").json
    return done["gate"]["state"], done["comment"]


def test_a_kernel_that_starts_to_spill_fails(example):
    gate, comment = comment_after(example, "spill")
    (file,) = example.root.glob(".ci-bot/runs/*/out/speed-*/bench.json")
    rows = json.loads(file.read_text())["kernels"]
    assert (gate, "slower than the base" in comment) == ("failure", True), comment
    assert {row["name"].partition("(")[0] for row in rows if row["verdict"]} == {"matmul"}
    assert {row["name"].partition("(")[0] for row in rows if not row["identical"]} == {"matmul"}


def test_fused_kernels_are_judged_by_the_total(example):
    gate, comment = comment_after(example, "fuse")
    assert (gate, comment.count("| removed | ") >= 2, "| added | " in comment) == ("success", True, True), comment


def test_a_kept_library_is_an_error(example, tmp_path):
    matrix, kept = example.root / "arch_matrix.yaml", tmp_path / "kept.so"
    command = f'test -e {kept} || strip "$CI_BOT_IN"/liblayer.so -o {kept}; python3 benchmark.py {kept}'
    matrix.write_text(matrix.read_text().replace('python3 benchmark.py "$CI_BOT_IN"/liblayer.so', command))
    gate, comment = comment_after(example, "spill")
    assert (gate, "the base loaded the code of the change: machine code of" in comment) == ("failure", True), comment


def test_another_process_is_a_runner_fault(example):
    with subprocess.Popen([sys.executable, "-c", HOLD_THE_GPU], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"0 0\n"
        gate, comment = comment_after(example, "fuse")
    assert (gate, "runner fault" in comment, "another process is using GPU 0" in comment) == ("failure", True, True)


def test_dump_kernel_times(example):
    matrix = example.root / "arch_matrix.yaml"
    matrix.write_text(matrix.read_text().replace("bench:", "test:").replace("max_slowdown: 25%", ""))
    assert comment_after(example, "fuse", "/bot run --dump kernel_times")[0] == "success"
    (file,) = example.root.glob(".ci-bot/runs/*/out/speed-*/kernel_times.json")
    first, *others = json.loads(file.read_text())["kernels"]
    assert (first["kernel"][:6], first["launches"], first["grid"]) == ("matmul", 200, [16, 64, 1])
    assert first["share"] + sum(row["share"] for row in others) == pytest.approx(1)
