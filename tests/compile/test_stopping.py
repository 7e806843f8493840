"""However a build ends, no compiler outlives it, and the cache stays sound."""

import os
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_bot.compile.build import compile_jobs
from tests.compile.workshop import ENDLESS
from tests.machine.watching import eventually, processes_with, running
from tests.support.project import CI_BOT, kernel


@pytest.fixture
def mark():
    """A value for the environment, by which a test finds the processes that it caused."""
    return uuid.uuid4().hex


def test_a_compile_that_never_ends_is_named_and_other_jobs_go_on(either, mark):
    either.write({"endless.cu": ENDLESS, "good.cu": kernel()})
    late = either.order(sources="endless.cu", seconds=2, env={"MARK": mark})

    timed_out, good = either.run(late, either.order(sources="good.cu"), parallelism=1)

    assert timed_out.problem.path == "endless.cu" and "`timeout_minutes`" in timed_out.problem.message
    assert good.counts == (1, 0)
    assert not processes_with(mark)
    assert either.write({"endless.cu": kernel()}).build().counts == (1, 1)


def test_a_timeout_does_not_blame_files_that_only_waited(nvrtc):
    nvrtc.write({"a.cu": kernel(), "b.cu": ENDLESS, "c.cu": kernel()})
    (built,) = nvrtc.run(nvrtc.order(seconds=2), parallelism=1)
    assert built.problem.path == "b.cu"


def test_fail_fast_stops_the_compiles_of_other_jobs(either, mark):
    either.write({"endless.cu": ENDLESS, "bad.cu": kernel(body="wrong;")})
    orders = [either.order(sources=source, env={"MARK": mark}) for source in ("endless.cu", "bad.cu")]

    stopped, failed = either.run(*orders, fail_fast=True, parallelism=2)

    assert (stopped.cancelled, stopped.problems) == (True, ())
    assert (failed.cancelled, failed.problem.path) == (False, "bad.cu")
    assert not processes_with(mark)


def test_a_job_is_handed_over_while_others_compile_and_closing_ends_them(nvrtc, mark):
    nvrtc.write({"endless.cu": ENDLESS, "good.cu": kernel()})
    orders = [nvrtc.order(sources=source, env={"MARK": mark}) for source in ("endless.cu", "good.cu")]
    ended = compile_jobs(orders, fail_fast=False, parallelism=2, cache=None)

    assert next(ended)[0] is orders[1]
    assert processes_with(mark)
    ended.close()
    assert not processes_with(mark)


def test_a_build_that_is_stopped_before_it_starts_passes_no_job(nvrtc):
    nvrtc.write({"a.cu": kernel()})
    refused, stopped = nvrtc.run(nvrtc.order(flags="-pch"), nvrtc.order(), fail_fast=True)
    assert refused.problems
    assert (stopped.cancelled, stopped.contents) == (True, {})


@pytest.mark.parametrize(("number", "said"), [(signal.SIGSEGV, "NVRTC crashed"), (signal.SIGKILL, "lack of memory")])
def test_the_death_of_nvrtc_names_the_file_and_spares_the_others(nvrtc, mark, number, said):
    order = nvrtc.write({"fatal.cu": ENDLESS, "good.cu": kernel()}).order(env={"MARK": mark})
    with ThreadPoolExecutor() as background:
        building = background.submit(nvrtc.run, order, parallelism=1)
        os.kill(eventually(lambda: running(mark, "nvrtc_process"))[0], number)
        (built,) = building.result()

    assert built.problem.path == "fatal.cu" and said in built.problem.message
    assert list(built.contents) == ["good_sm_80.cubin.tar.zst"]
    assert nvrtc.write({"fatal.cu": kernel()}).build().counts == (1, 1)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
@pytest.mark.parametrize(("compiler", "deepest"), [("nvcc", "endless.cu\0-o"), ("nvrtc", "nvrtc_process")])
def test_a_signal_to_the_bot_leaves_no_process_and_no_scratch(
    project, tmp_path, mark, number, status, compiler, deepest
):
    matrix = f"TORCH_CUDA_ARCH_LIST: '8.0'\ntargets:\n  k: {{sources: '*.cu', compiler: {compiler}}}\n"
    project.write({"arch_matrix.yaml": matrix, "endless.cu": ENDLESS})
    (scratch := tmp_path / "scratch").mkdir()
    env = {**os.environ, "MARK": mark, "TMPDIR": str(scratch)}
    with subprocess.Popen([*CI_BOT, "build", "--out", "out"], cwd=project.root, env=env) as bot:
        try:
            assert eventually(lambda: running(mark, deepest))
        finally:
            bot.send_signal(number)

    assert bot.returncode == status
    assert eventually(lambda: not processes_with(mark) and not list(scratch.iterdir()), seconds=10)
    assert not list(project.root.glob("out/k-*"))
