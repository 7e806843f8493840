"""A `command` without `outputs` passes, and its warning says what to write."""

import re

import pytest

from ci_bot.worker.outputs_line import outputs_advice
from tests.binaries.samples import compiled, nvcc, wheel
from tests.support.project import kernel
from tests.worker.rig import warned

PUT = 'put() { mkdir -p "$(dirname "$2")"; cp stock/$1 "$2"; }\n'


@pytest.fixture(autouse=True)
def _stock(rig, built):
    objects = {sm: nvcc("-c", f"-gencode=arch=compute_{sm},code=sm_{sm}") for sm in (80, 90)}
    rig.project.write(
        {
            **{f"stock/{sm}.o": content for sm, content in objects.items()},
            **{f"stock/{sm}.cubin": built[str(sm)] for sm in objects},
            **{f"stock/{sm}.whl": wheel({"ops/_C.so": content}) for sm, content in objects.items()},
            "stock/other.cubin": compiled("sm_90", kernel("other")),
            "stock/empty.cubin": compiled("sm_90", ""),
        }
    )


def run(rig, script, keys="", **options):
    rig.project.write({"build.sh": PUT + "SM=$CI_BOT_SM\n" + script})
    return rig.run(f"t:\n  command: sh -e build.sh\n  {keys}", **options)


def pasted(result):
    return re.findall(r"`(outputs(?:_root)?: [^`]+)`", warned(result))


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        (
            "put $SM.o out/libk.so.1.2; ln -s libk.so.1.2 out/libk.so; put $SM.o out/t; put $SM.o out/CMakeFiles/k.o"
            "; put other.cubin out/CMakeFiles/3.28.1/CompilerIdCUDA/a.out; put $SM.o .venv/lib/site-packages/torch.so",
            ["outputs: [out/libk.so*, out/t]"],
        ),
        (
            "put $SM.whl dist/ops-1.0+sm$SM-cp311-linux_x86_64.whl; put $SM.o build/lib.linux-x86_64-cpython-311/_C.so",
            ["outputs: [dist/ops-*.whl]"],
        ),
        (
            "put $SM.o ops/_C.cpython-311-x86_64-linux-gnu.so; put $SM.o build/lib.linux-x86_64-cpython-311/ops/_C.so",
            ["outputs: [ops/_C.*.so]"],
        ),
        ("put $SM.o out-$SM/t; put $SM.cubin k-$CI_BOT_ARCH.cubin", ["outputs: [out-*/t, k-*.cubin]"]),
        ("put $SM.o out/gemm/t; put $SM.o out/attn/t", ["outputs: [out/attn/t, out/gemm/t]", "outputs_root: out"]),
        ("put $SM.o b$SM/x/t; put $SM.o b$SM/y/t", ["outputs: [b*/x/t, b*/y/t]", 'outputs_root: "."']),
        ("for n in a b c d e; do put $SM.o obj/$n.o; done", ["outputs: [obj/*.o]"]),
        ("put $SM.o 'my out/t[1], b'", ['outputs: ["my out/t?1?, b"]']),
    ],
)
def test_the_line_is_the_same_for_every_architecture_and_works_when_pasted(rig, script, lines):
    results = run(rig, script, archs="8.0;9.0")
    assert [(result.state, len(result.warnings), pasted(result)) for result in results] == [("passed", 1, lines)] * 2
    results = run(rig, script, "\n  ".join(lines), archs="8.0;9.0")
    assert [(result.state, result.warnings) for result in results] == [("passed", ())] * 2


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "put empty.cubin k.cubin",
        "put 90.o out/CMakeFiles/3.28.1/CompilerIdCUDA/a.out",
        "echo damaged > k.cubin; echo damaged > x.whl; mkfifo pipe.so; ln -s stock/90.o link.so; ln -s loop loop",
    ],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_a_command_that_builds_no_gpu_code_passes_and_is_told_so(rig, script, in_place):
    (result,) = run(rig, script, in_place=in_place)
    assert (result.state, pasted(result)) == ("passed", [])
    assert "The command built no GPU code" in warned(result)


@pytest.mark.parametrize("more", ["true", "touch x.o", "cp stock/90.o $CI_BOT_OUT/program"])
def test_a_command_that_only_hands_on_python_files_is_not_warned(rig, more):
    build, _ = rig.run(f"b: {{command: touch $CI_BOT_OUT/ops.py; {more}}}\nt: {{needs: b, gpus: 0, test: 'true'}}")
    assert (build.state, "nothing that it built was checked" in warned(build)) == ("passed", more != "true")


def test_a_command_that_builds_for_another_architecture_passes_and_is_told_so(rig):
    (result,) = run(rig, "put 80.o t")
    assert (result.state, pasted(result)) == ("passed", ["outputs: [t]"])
    assert "built no machine code that runs on 9.0, only sm_80" in warned(result)


def test_what_setup_made_is_not_the_commands_and_a_file_with_an_old_date_is(rig):
    (result,) = run(rig, "put 90.o t; touch -d 2001-01-01 t", "setup: cp stock/90.o downloaded.so")
    assert pasted(result) == ["outputs: [t]"]


def test_code_in_the_jobs_folder_is_not_called_no_code(rig):
    (result,) = run(rig, "put 90.cubin $CI_BOT_OUT/k.cubin")
    assert "GPU code only in CI_BOT_OUT" in warned(result)


def test_the_line_fits_other_values_of_an_axis_and_leaves_x86_alone(rig):
    job, _ = rig.plan("t: {command: make, axes: {MODE: [debug, release], CUDA: '12.8'}}", archs="8.6")
    files = ["x86_64/debug/cuda12.8/debugger"]
    assert outputs_advice(files, files, job).endswith("`outputs: [x86_64/*/cuda*/debugger]`")


def test_many_files_still_give_a_line_that_the_comment_shows_whole(rig):
    (job,) = rig.plan("t: {command: make}")
    libraries = [f"out/op{number}/libop.so" for number in range(100, 200)]
    assert outputs_advice(libraries, libraries, job).endswith("`outputs: [out/**/*.so]` and `outputs_root: out`")
    programs = [f"out/sample{number}" for number in range(100, 200)]
    advice = outputs_advice(programs, programs, job)
    assert len(advice) < 400
    assert f"leaves out {100 - advice.count('out/sample')} more" in advice
