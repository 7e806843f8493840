"""A job with `bench`, under `ci-bot local`, with stand-ins for the driver and CUPTI.

The build hands on a cubin and a Python module. The module makes the benchmark's launches, and gives their times.
"""

import io
import json
import shlex
import subprocess
import sys
import zipfile

import pytest

from tests.support.project import ROOT, kernel

PYTHON = f"{sys.executable} -SB"
BENCH = f'PYTHONPATH="$CI_BOT_IN" {PYTHON} bench.py'
STEADY = "launch('a', 20, ns=100_000); launch('b', 20, ns=50_000)"
SLOWER = "launch('a', 20, ns=110_000); launch('b', 20, ns=50_000)"
JOB = "speed-sm_90"


@pytest.fixture(scope="module")
def cubins(nvcc, tmp_path_factory):
    """Two builds, in which `a` differs and `b` does not."""
    folder, built = tmp_path_factory.mktemp("cubins"), []
    for body in ("x[0] *= 2;", "volatile float y[40]; y[int(x[2])] = x[3]; x[0] = y[int(x[1])];"):
        (folder / "k.cu").write_text(kernel("a", body) + kernel("b"))
        subprocess.run([nvcc, "-cubin", "-arch=sm_90", "k.cu"], cwd=folder, check=True)
        built.append((folder / "k.cubin").read_bytes())
    return built


class Scene:
    def __init__(self, project, cubins):
        self.project, self.cubins = project, cubins

    @staticmethod
    def matrix(bench=BENCH, build="cp src/* $CI_BOT_OUT", **keys):
        speed = {"needs": "lib", "inputs": ["*.py"], "bench": bench, "max_slowdown": "3%", **keys}
        targets = {"lib": {"command": build, "inputs": ["src"]}, "speed": speed}
        if not speed["max_slowdown"]:
            del speed["max_slowdown"]
        return {"arch_matrix.yaml": json.dumps({"TORCH_CUDA_ARCH_LIST": "9.0", "targets": targets})}

    def side(self, launches, cubin):
        text = f"import os\nfrom fake_cuda import *\nload(os.environ['CI_BOT_IN'] + '/k.cubin')\n{launches}\n"
        return {"src/ops.py": text, "src/k.cubin": self.cubins[cubin]}

    def base(self, launches=STEADY, **keys):
        fake = (ROOT / "tests/worker/launches/fake_cuda.py").read_bytes()
        self.project.commit(
            {"fake_cuda.py": fake, "bench.py": "import ops", **self.side(launches, 0), **self.matrix(**keys)}
        )
        return self

    def change(self, launches=STEADY, comment="/bot run"):
        self.project.write(self.side(launches, 1))
        return self.run(comment)

    def run(self, comment="/bot run"):
        done = self.project.run("local", comment, "--json")
        self.text, self.gate = done.json["comment"], done.json["gate"]["state"]
        self.jobs = {job["id"]: job["state"] for job in done.json["jobs"]}
        return self.gate

    @property
    def folder(self):
        return max(self.project.root.glob(f".ci-bot/runs/*/out/{JOB}"), key=lambda path: int(path.parts[-3]))

    @property
    def data(self):
        return json.loads((self.folder / "bench.json").read_text())


@pytest.fixture
def scene(project, cubins, driver, fake_toolkit, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(fake_toolkit))
    return Scene(project, cubins)


def test_a_slower_kernel_fails_the_job_and_the_comment_has_the_table(scene):
    assert scene.base().change(SLOWER) == "failure"
    assert scene.jobs == {"lib-sm_90": "passed", JOB: "failed", "lib-sm_90@base": "passed"}
    assert "| `a` | `<<<1, 32>>>` | 100.0 µs | 110.0 µs | ❌ **1.100 ± 0.001** | 8 → " in scene.text
    assert "| stack 0 → 160 |" in scene.text
    assert "| **Total** | all launches | 3.000 ms | 3.200 ms | ❌ **1.067 ± 0.001** |" in scene.text
    assert f"`{JOB}`: slower than the base" in scene.text
    assert f'/bot skip --stage-list {JOB} --comment "the slowdown is meant"' in scene.text
    a, b = scene.data["kernels"]
    assert (a["name"], a["identical"], a["verdict"], a["times_ns"]) == (
        "a",
        False,
        "slower",
        [110e3, 100e3, 100e3, 110e3],
    )
    assert (b["identical"], b["verdict"], b["ratio"]) == (True, None, pytest.approx(1))
    assert scene.data["runs"] == ["change", "base", "base", "change"]
    assert scene.run(f'/bot skip --stage-list {JOB} --comment "meant"') == "success"


def test_a_gain_passes_and_the_base_is_built_once(scene):
    assert scene.base(SLOWER).change(STEADY) == "success"
    assert "🟢 0.909" in scene.text
    assert scene.change(f"{STEADY} # Another.") == "success"
    assert scene.jobs == {"lib-sm_90": "passed", JOB: "passed"}
    # The base's build serves the kernel diff, and also a change that goes back to it.
    scene.project.git("checkout", "src")
    assert (scene.run(), scene.jobs) == ("success", {"lib-sm_90": "reused", JOB: "as_on_base"})


def test_a_kernel_is_still_judged_with_another_parameter(scene):
    scene.base(f"{STEADY}; launch('_Z1ci', 10, ns=20_000)")
    assert scene.change(f"{STEADY}; launch('_Z1cl', 10, ns=22_000)") == "failure"
    assert "| `c` | `<<<1, 32>>>` | 20.00 µs | 22.00 µs | ❌ **1.100 ± 0.001** | 32 |" in scene.text


def test_without_a_limit_the_job_only_reports(scene):
    assert scene.base(max_slowdown=None).change(SLOWER) == "success"
    assert "| 1.100 ± 0.001 |" in scene.text


def test_each_run_has_a_clean_checkout_and_folders_of_its_own(scene, tmp_path):
    bench = f"""
        test "$(cat made) $(cat bench.py)" = "once import ops"
        test ! -e left -a -z "$(ls "$CI_BOT_OUT")" -a ! -e "$CI_BOT_IN"/left
        echo "$CI_BOT_IN" >> {tmp_path}/seen
        {BENCH}
        touch left "$CI_BOT_IN"/left "$CI_BOT_OUT"/kept
        if test "$(wc -l < {tmp_path}/seen)" = 2; then echo other > made; rm bench.py; mkdir bench.py; fi
    """
    assert scene.base(bench=bench, setup=f"echo once > made; echo >> {tmp_path}/setups").change() == "success"
    assert len(set((tmp_path / "seen").read_text().split())) == 4
    assert (tmp_path / "setups").read_text() == "\n"
    assert sorted(path.parent.name for path in scene.folder.glob("*/kept")) == ["base", "change"]


@pytest.mark.parametrize("limit", ["3%", None])
def test_an_install_that_is_kept_is_an_error(scene, tmp_path, limit):
    scene.base(
        bench=f'cp -rn "$CI_BOT_IN"/. {tmp_path}/site || true; CI_BOT_IN={tmp_path}/site; {BENCH}', max_slowdown=limit
    )
    assert scene.change(SLOWER) == "failure"
    assert 'the run of the base loaded the code of the change: machine code of "k.cubin".' in scene.text


def test_a_kept_library_is_seen_although_its_kernels_are_the_same(scene, tmp_path):
    def wheel(number):
        library = tmp_path / "host.so"
        subprocess.run(["gcc", "-shared", "-xc", "-", "-o", library], input=b"int n = %d;" % number, check=True)
        with zipfile.ZipFile(tmp_path / "w.whl", "w") as archive:
            archive.write(library, "host.so")
        return {"src/w-1-py3-none-any.whl": (tmp_path / "w.whl").read_bytes()}

    install = f'test -e {tmp_path}/site || {PYTHON} -m zipfile -e "$CI_BOT_IN"/*.whl {tmp_path}/site'
    scene.project.write(wheel(1))
    scene.base(f"import ctypes; ctypes.CDLL('{tmp_path}/site/host.so'); {STEADY}", bench=f"{install}; {BENCH}")
    scene.project.write(wheel(2))
    assert scene.run() == "failure"
    assert "the run of the base loaded the code of the change: " in scene.text and "site/host.so." in scene.text


def python_wheel(microseconds):
    """A package whose kernel is compiled as it runs, as Triton's are. The repository has its source too."""
    source, content = f"from fake_cuda import *\nlaunch('jit', 20, ns={microseconds}_000)", io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        wheel.writestr("my_ops/__init__.py", source)
        wheel.writestr("My_Ops-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: My-Ops\nVersion: 1\n")
        wheel.writestr("My_Ops-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("My_Ops-1.dist-info/RECORD", "")
    return {"src/My_Ops-1-py3-none-any.whl": content.getvalue(), "lib/my_ops/__init__.py": source}


@pytest.mark.parametrize(
    ("install", "path", "words"),
    [
        ('--target site "$CI_BOT_IN"/*.whl', "site", "slower than the base"),
        ('--target KEPT "$CI_BOT_IN"/*.whl', "KEPT", 'pip kept the "my_ops"'),
        ('--prefix KEPT "$CI_BOT_IN"/*.whl', "KEPT/lib/python*/site-packages", 'pip kept the "My-Ops"'),
        ('--prefix KEPT -f "$CI_BOT_IN" my_ops', "KEPT/lib/python*/site-packages", 'pip kept the "my_ops"'),
        ('--target site "$CI_BOT_IN"/*.whl', "lib:site", "imported the change's"),
        ('--prefix site "$CI_BOT_IN"/*.whl; AGAIN my_ops', "site/lib/python*/site-packages", "slower than the base"),
    ],
    ids=["clean", "kept target", "kept environment", "kept by its name", "shadowed", "asked for again"],
)
def test_a_python_package_is_never_compared_with_itself(scene, tmp_path, install, path, words):
    pip = f"{sys.executable} -m pip install -q --no-index --no-deps --disable-pip-version-check"
    with_path = f"PYTHONPATH=$(echo {path})"
    bench = f"{with_path} {pip} {install} && {with_path} {sys.executable} -S -c 'import my_ops'"
    bench = bench.replace("KEPT", str(tmp_path / "kept")).replace("AGAIN", f"{with_path} {pip}")
    scene.project.write(python_wheel(100))
    scene.base(bench=bench, inputs=["**"], setup=f"{sys.executable} -m compileall lib")
    scene.project.write(python_wheel(200))
    assert (scene.run(), words in scene.text) == ("failure", True), scene.text


def test_a_package_that_is_the_same_on_both_sides_may_be_installed_already(scene):
    pip = f"PYTHONPATH=$(echo site/lib/*/*) {sys.executable} -m pip install --no-index --prefix site src/*.whl"
    scene.project.write({**python_wheel(100), "__init__.py": ""})
    scene.base(bench=f"{pip}; {BENCH}", setup=pip, inputs=["**", "!src/ops.py"], build="cp -r src/* $CI_BOT_OUT")
    scene.project.write({"src/sub/__init__.py": ""})
    assert (scene.change(), "could import it" in scene.text) == ("success", False), scene.text


def test_naming_do_bench_does_not_hide_more_launches(scene):
    scene.project.write({"other.py": "from triton.testing import do_bench"})
    assert scene.base().change(f"{STEADY}; launch('b', 4, ns=50_000)") == "failure"
    assert "the change makes more" in scene.text


def test_sizes_that_share_a_shape_and_run_for_a_fixed_time_are_all_judged(scene):
    loop = "for ns in (10_000, %d): launch('a', 20_000_000 // ns + int(os.environ['CI_BOT_IN'][-4]), ns=ns)"
    assert scene.base(loop % 320_000).change(loop % 640_000) == "failure"
    assert "slower than the base" in scene.text and "may not make a fixed number of launches" in scene.text
    assert scene.data["total"]["launches"][:2] == [2033, 2066]


def test_a_renamed_kernel_under_do_bench_is_not_compared(scene):
    scene.base("launch('old', 40, ns=3e6)", bench=f"{BENCH} # It calls triton.testing.do_bench.")
    assert scene.change("launch('new', 34, ns=3.5e6)") == "failure"
    assert f"`{JOB}`: not compared" in scene.text and 'only some runs launch "old", "new"' in scene.text


def test_a_base_that_fails_only_sometimes_is_to_be_run_again(scene):
    assert scene.base(f"{STEADY}; assert os.environ['CI_BOT_IN'][-4] != '3'", setup="mkfifo pipe").change() == "failure"
    assert "an earlier run of the base had passed" in scene.text and "/bot skip" not in scene.text


def test_the_benchmark_of_a_first_matrix_runs(scene):
    scene.base().project.commit({"arch_matrix.yaml": None})
    scene.project.write(scene.matrix(bench="exit 1"))
    assert (scene.run(), f"`{JOB}`: could not be timed" in scene.text) == ("failure", True)


def test_a_third_copy_of_the_kernels_is_an_error(scene):
    scene.base(bench=f"{PYTHON} -c \"from fake_cuda import *; load('bench.py'); {STEADY}\"")
    assert scene.change() == "failure"
    assert 'launched "a", but not from the outputs in CI_BOT_IN' in scene.text


def test_a_benchmark_of_other_kernels_is_warned_of(scene):
    assert scene.base("launch('jit', 9)").change("launch('jit', 9)") == "success"
    assert "launches none of the kernels in the build's outputs" in scene.text


@pytest.mark.parametrize(("limit", "gate"), [("3%", "failure"), (None, "success")])
@pytest.mark.parametrize("base", ["raise SystemExit('no such operator')", "pass"], ids=["fails", "launches nothing"])
def test_a_base_that_cannot_run_the_benchmark_is_not_compared(scene, base, limit, gate):
    assert scene.base(base, max_slowdown=limit).change() == gate
    assert "Not compared: the base cannot run this benchmark (the benchmark" in scene.text
    assert "| `a` | `<<<1, 32>>>` | 100.0 µs | " in scene.text
    assert (scene.data["runs"], scene.data["total"]["base_ns"]) == (["change"], None)


@pytest.mark.parametrize(("limit", "gate"), [("3%", "failure"), (None, "success")])
def test_a_base_that_does_not_build_stops_nothing_else(scene, limit, gate):
    scene.base(build="exit 1", max_slowdown=limit).project.write(scene.matrix(max_slowdown=limit))
    assert scene.change() == gate
    assert scene.jobs["lib-sm_90"] == "passed"
    assert "`lib-sm_90@base`: the base's build failed" in scene.text and "Not compared" in scene.text


def test_a_base_without_the_build_passes_with_the_changes_times(scene):
    scene.base().project.commit({"arch_matrix.yaml": "TORCH_CUDA_ARCH_LIST: '9.0'\ntargets: {x: {command: 'true'}}"})
    matrix = json.loads(scene.matrix()["arch_matrix.yaml"])
    matrix["targets"]["x"] = {"command": "true"}
    scene.project.write({"arch_matrix.yaml": json.dumps(matrix)})
    assert scene.run() == "success"
    assert "Not compared: the base has no build" in scene.text and "3.000 ms" in scene.text


@pytest.mark.parametrize(
    ("launches", "cause"),
    [
        (f"{STEADY}; raise SystemExit(3)", "failed with exit status 3"),
        ("pass", "launched a kernel"),
        (f"{STEADY}; os._exit(0)", "called os._exit"),
        (f"{STEADY}; launch('late', ns=0)", "still running"),
    ],
)
def test_a_change_whose_kernels_cannot_be_timed_fails_even_without_a_limit(scene, launches, cause):
    assert scene.base(max_slowdown=None).change(launches) == "failure"
    assert cause in scene.text


def test_a_script_that_drops_the_recorder_is_refused(scene):
    assert scene.base(bench=f"{BENCH}; env -i true").change() == "failure"
    assert "uses `env -i`" in scene.text


def test_the_same_bytes_run_nothing_unless_the_benchmark_was_edited(scene, tmp_path):
    scene.base(build="cp src/*.{py,cubin} $CI_BOT_OUT", setup=f"echo >> {tmp_path}/ran")
    scene.project.write({"src/notes.txt": "An input that does not reach the outputs."})
    assert (scene.run(), (tmp_path / "ran").exists()) == ("success", False)
    assert (
        "No GPU was needed" in scene.text and "0 on a GPU" in scene.text and "✅ same bytes as the base" in scene.text
    )
    scene.project.write({"bench.py": "import opps"})
    assert scene.run() == "failure"
    scene.project.write({"bench.py": "import ops # Edited."})
    assert (scene.run(), scene.data["runs"]) == ("success", ["change"])


def test_a_build_that_hands_on_nothing_is_no_pass(scene):
    scene.base(build="true", bench=f'{PYTHON} -c "from fake_cuda import *; {STEADY}"')
    assert scene.change() == "failure"
    assert "hands on no file" in scene.text


@pytest.mark.parametrize(("trouble", "words"), [("is-shared", "the process 4242 has it open"), ("is-busy", "97% busy")])
def test_another_process_on_the_gpu_is_a_runner_fault(scene, driver, trouble, words):
    # It starts during the second run.
    assert scene.base(f"{STEADY}; open('{driver.trouble}', 'w').write('{trouble}')").change() == "failure"
    assert f"`{JOB}`: runner fault" in scene.text and words in scene.text


def test_a_gpu_that_cannot_be_watched_is_warned_of(scene, driver):
    driver.trouble.write_text("has-no-nvml")
    assert scene.base().change() == "success"
    assert scene.text.count("cannot see whether another process uses the GPU") == 1


def test_a_noisy_gpu_is_a_runner_fault_after_the_last_round(scene):
    noisy = "launch('a', 20, ns=[0, 100, 120, 90, 115, 85, 110, 120, 95][int(os.environ['CI_BOT_IN'][-4])] * 1000)"
    assert scene.base(noisy).change(noisy) == "failure"
    assert f"`{JOB}`: runner fault" in scene.text and "too noisy to tell a slowdown of 3%, after 4 rounds" in scene.text


def test_a_benchmark_that_runs_out_of_time_fails(scene):
    assert scene.base("import time; time.sleep(600)", timeout_minutes=0.15, max_slowdown=None).change() == "failure"
    assert "the benchmark timed out" in scene.text


def test_the_name_of_a_kernel_stays_text(scene):
    assert scene.base().change(f"{STEADY}; launch('[x](y)@all|<b>', 20, ns=90_000)") == "failure"
    assert "| `[x](y)@all¦<b>` | all launches |  | 1.800 ms | added |" in scene.text


def test_it_runs_through_a_launcher(rig, cubins, driver, fake_toolkit, monkeypatch, github):
    monkeypatch.setenv("CUDA_HOME", str(fake_toolkit))
    scene, launcher = Scene(rig.project, cubins), shlex.join(["bash", "-c", 'ON_THE_NODE=1 exec "$@"', "bash"])
    runners = [{"name": "cluster", "labels": ["login"], "arch": "9.0", "launcher": launcher}]
    rig.project.write({"config/ci-bot.yaml": json.dumps({"runners": runners})})
    scene.base(bench=f'test "$ON_THE_NODE" -a ! -e left; touch left; {BENCH}')
    github.mirror(rig.project.root)
    pull = github.open_pull(scene.side(SLOWER, 1))
    pull.comment("/bot run").finish(really=True)
    assert pull.gate == ("failure", f"1 of 2 failed: {JOB}")
    assert "❌ **1.100 ± 0.001**" in pull.reply


def test_dump_kernel_times_lists_each_kernel_of_a_test(scene):
    launches = "launch('_Z1ci', 3, ns=2000, shared=8); launch('a', 2, grids=2, ns=7000)"
    test = f'{PYTHON} -c "from fake_cuda import *; {launches}"'
    target = {"test": test, "retries": 1}
    scene.base().project.commit(
        {"arch_matrix.yaml": json.dumps({"TORCH_CUDA_ARCH_LIST": "9.0", "targets": {"speed": target}})}
    )
    assert (scene.run(), "Kernel times" in scene.text) == ("success", False)
    assert (scene.run("/bot run --dump kernel_times"), scene.jobs) == ("success", {JOB: "passed"})
    assert "| `c(int)` | 3 | 6.000 µs | 30.0% | 1 | 32 | 32 | 24 |" in scene.text
    rows = json.loads((scene.folder / "kernel_times.json").read_text())["kernels"]
    assert [(row["kernel"], row["grid"][0], row["total_ns"]) for row in rows] == [
        ("a", 1, 7000),
        ("a", 2, 7000),
        ("c(int)", 1, 6000),
    ]
    assert not (scene.folder / "launches.json").exists()
