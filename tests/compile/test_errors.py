import os
import subprocess

import pytest

from ci_bot.compile.toolkit import find_toolkit
from ci_bot.model.image import Problem
from tests.compile.workshop import USES_VALUE, value
from tests.support.project import kernel

THRUST = "#include <thrust/pair.h>\n"


def test_each_failing_file_has_its_first_error_and_no_archive(either):
    either.write({"good.cu": kernel(), "k/bad.cu": kernel()})
    assert either.build().counts == (2, 0)
    either.write({"k/bad.cu": kernel(body="first;\n  second;"), "k/user.cu": '#include "../h/broken.h"\n'})
    either.write({"h/broken.h": "\n\n#error not: today\n"})

    built = either.build()

    assert built.problems[0] == Problem('identifier "first" is undefined', "k/bad.cu", 2, "k/bad.cu")
    header = built.problems[1]
    assert (header.path, header.line, header.source) == ("h/broken.h", 3, "k/user.cu")
    assert header.message.endswith("not: today")
    assert '"second" is undefined' in built.log
    assert list(built.contents) == [entry.path for entry in built.files] == ["good_sm_80.cubin.tar.zst"]
    assert not built.cancelled and not built.fault


def test_an_error_of_ptxas_names_the_source(either):
    problem = either.write({"a.cu": kernel(body='asm volatile("wgmma.fence.sync.aligned;");')}).build().problem
    assert (problem.path, problem.line) == ("a.cu", None)
    assert problem.message.startswith("ptxas: Instruction 'wgmma.fence' not supported")


def test_too_much_shared_memory(nvrtc):
    body = "__shared__ volatile float s[100000]; x[0] = s[threadIdx.x];"
    built = nvrtc.write({"a.cu": kernel(body=body)}).build()
    assert built.problem.message.startswith("ptxas: Entry function 'scale' uses too much shared data")
    assert "\0" not in built.log


def test_an_error_in_the_toolkit_is_placed_at_its_caller(nvrtc):
    source = "#include <cuda/std/utility>\n\n" + kernel(body="cuda::std::forward<int&>(1);")
    problem = nvrtc.write({"a.cu": source}).build().problem
    assert (problem.path, problem.line) == ("a.cu", 4)
    assert problem.message.startswith("in /") and "static assertion failed" in problem.message


def test_a_missing_header_points_to_include(either):
    problem = either.write({"a.cu": USES_VALUE, "inc/value.h": value(1)}).build().problem
    assert (problem.path, problem.line) == ("a.cu", 1)
    assert "value.h" in problem.message and "`include`" in problem.message


@pytest.mark.parametrize("header", ["stdio.h", "stdint.h", "vector", "sys/types.h", "cstdint"])
def test_nvrtc_has_no_host_headers(nvrtc, header):
    message = nvrtc.write({"a.cu": f"#include <{header}>\n" + kernel()}).build().problem.message
    assert header in message and "NVRTC has no host headers" in message and "`compiler: nvcc`" in message


@pytest.mark.parametrize(
    ("source", "flags", "said"),
    [
        (kernel() + "void launch() {}\n", [], "NVRTC takes no host code"),
        (kernel(), ["--expt-relaxed-constexpr"], "NVRTC takes fewer flags than nvcc"),
        (kernel(), ["-pch"], "can miss an edit to a header"),
        (kernel(), ["-dlto"], "made no cubin"),
        (kernel().encode() + b"\0" + kernel("lost").encode(), [], "NUL byte"),
        (kernel().encode("utf-16"), [], "Save it as UTF-8"),
    ],
)
def test_what_nvrtc_cannot_take(nvrtc, source, flags, said):
    built = nvrtc.write({"a.cu": source}).build(flags=flags)
    assert said in built.problem.message
    assert not built.contents


def test_an_unknown_flag_of_nvcc_is_one_problem(nvcc):
    problem = nvcc.write({"a.cu": kernel(), "b.cu": kernel()}).build(flags=["--fast-please"]).problem
    assert "Unknown option '--fast-please'" in problem.message


def test_another_architecture_from_the_environment_is_caught(nvcc):
    built = nvcc.write({"a.cu": kernel()}).build(env={"NVCC_APPEND_FLAGS": "-arch=sm_75"})
    assert "sm_80 was asked for, and the compiler made sm_75" in built.problem.message
    assert not built.contents


def test_a_name_that_nvcc_would_run_is_refused(nvcc):
    built = nvcc.write({"a$(touch ran).cu": kernel()}).build()
    assert "Rename it" in built.problem.message
    assert not (nvcc.root / "ran").exists()


def test_a_folder_that_cannot_be_written_is_the_machines_fault(nvrtc):
    order = nvrtc.write({"a.cu": kernel()}).order()
    (order.out / "a_sm_80.cubin.tar.zst").symlink_to("/dev/full")
    (built,) = nvrtc.run(order)
    assert built.fault and "No space left on device" in built.problem.message
    assert not built.contents


def test_thrust_is_opt_in(either):
    either.write({"a.cu": '#include "all.h"\n' + kernel(), "inc/all.h": THRUST})
    problem = either.build(include="inc").problem
    assert (problem.path, problem.source) == ("inc/all.h", "a.cu")
    assert "`libs: [thrust]`" in problem.message


def test_thrust_is_opt_in_wherever_its_user_was_found(nvcc):
    nvcc.write({"a.cu": "#include <all.h>\n" + kernel(), "inc/all.h": THRUST})
    assert "`libs: [thrust]`" in nvcc.build(env={"CPATH": "inc"}).problem.message


def test_a_folder_of_the_project_may_be_called_thrust(nvrtc):
    nvrtc.write({"a.cu": '#include "rocket/thrust/nozzle.h"\n' + kernel(), "rocket/thrust/nozzle.h": ""})
    assert nvrtc.build().counts == (1, 0)
    assert nvrtc.build(libs="thrust").notes == ()


def test_only_the_users_of_thrust_go_to_nvcc_and_the_cache_does_not_opt_in(nvrtc):
    only_nvrtc = "#ifndef __CUDACC_RTC__\n#error nvcc\n#endif\n"
    nvrtc.write({"a.cu": THRUST + "#include <stdio.h>\n" + kernel(), "b.cu": f"// {THRUST}{only_nvrtc}{kernel()}"})

    built = nvrtc.build(libs="thrust")

    assert built.counts == (2, 0)
    assert built.notes == ("a.cu includes Thrust, so nvcc compiled it and not NVRTC.",)
    again = nvrtc.build(libs="thrust")
    assert (again.counts, again.notes) == ((0, 2), built.notes)
    assert "`libs: [thrust]`" in nvrtc.build(sources="a.cu", compiler="nvcc").problem.message


def test_an_include_that_is_never_reached_needs_no_libs(nvrtc):
    assert nvrtc.write({"a.cu": f"#if 0\n{THRUST}#endif\n{kernel()}"}).build().counts == (1, 0)


def test_nvshmem_is_opt_in_found_by_its_variable_and_linked(nvrtc, tmp_path):
    home = tmp_path / "nvshmem"
    nvrtc.write({"a.cu": "#include <nvshmem.h>\n" + kernel(body="x[0] = nvshmem_my_pe();")})
    env = {"NVSHMEM_HOME": str(home)}
    assert "`libs: [nvshmem]`" in nvrtc.build(env=env).problem.message
    assert "pip install nvidia-nvshmem-cu13" in nvrtc.build(env=env, libs="nvshmem").problem.message

    install_nvshmem(home)
    built = nvrtc.build(env=env, libs="nvshmem")

    assert built.kernels == ["scale"]
    assert b".text._Z13nvshmem_my_pev" in built.cubin("a_sm_80")
    assert built.notes == ("a.cu includes NVSHMEM, so nvcc compiled it and not NVRTC.",)


def install_nvshmem(home):
    """A device library of one function, in NVSHMEM's layout."""
    for folder in ("include", "lib"):
        (home / folder).mkdir(parents=True)
    (home / "include/nvshmem.h").write_text("__device__ int nvshmem_my_pe();\n")
    (home / "pe.cu").write_text("__device__ int nvshmem_my_pe() { return 7; }\n")
    command = [find_toolkit(os.environ).nvcc, "-lib", "-rdc=true", "-arch=sm_80", "pe.cu"]
    subprocess.run([*command, "-o", "lib/libnvshmem_device.a"], cwd=home, check=True)
