"""Job ids, runner choice, inputs and fingerprints."""

import pytest

from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.inputs import select_inputs
from ci_bot.model import wire
from ci_bot.model.job import BuildOptions, Job
from ci_bot.model.record import job_name
from ci_bot.model.tree import Tree
from tests.matrix.planning import FILES, RUNNERS, jobs_of, matrix_text

WHEEL = """
wheel: {command: make, per_arch: false, axes: {CUDA: [cu129, cu130]},
        container: "builder:${CUDA}", env: {V: "${CUDA} ${HOME}"}}
tests: {test: pytest, needs: wheel, axes: {CUDA: cu130, SHARD: [1, 2]}, archs: ">=9.0"}
"""


def test_ids_needs_and_axes():
    jobs = jobs_of(matrix_text(WHEEL))
    assert list(jobs) == ["wheel-cu129", "wheel-cu130", "tests-sm_90a-cu130-1", "tests-sm_90a-cu130-2"]
    wheel = jobs["wheel-cu130"]
    assert (wheel.recipe.container, wheel.recipe.env) == ("builder:cu130", {"V": "cu130 ${HOME}"})
    assert jobs["tests-sm_90a-cu130-2"].needs.fingerprint == wheel.fingerprint


def test_a_tier_shares_the_jobs_that_are_the_same_and_renames_the_others():
    text = matrix_text(f"k: {{sources: a.cu}}{WHEEL}", more="tiers: {nightly: '7.5;8.0;9.0a+PTX'}")
    required, nightly = jobs_of(text), jobs_of(text, tier="nightly")
    assert list(nightly)[:4] == ["k-sm_75", "k-sm_80", "k-sm_90a-nightly", "wheel-cu129-nightly"]
    assert nightly["k-sm_80"] == required["k-sm_80"]
    assert nightly["tests-sm_90a-cu130-1-nightly"].needs.id == "wheel-cu130-nightly"


@pytest.mark.parametrize(
    ("target", "runner", "gpus"),
    [
        ("{sources: a.cu, archs: 8.0}", "cpu", 0),
        ("{test: x, archs: 8.0}", "a100", 1),
        ("{test: x, archs: 8.0, runner: a10}", "a10", 1),
        ("{test: x, archs: 9.0a, gpus: 8}", "h100", 8),
        ("{test: x, archs: 12.0, gpus: 0}", "cpu", 0),
        ("{test: x, archs: 12.0, sources: a.cu, if_no_gpu: build}", "cpu", 0),
    ],
)
def test_runner_choice(target, runner, gpus):
    (job,) = jobs_of(matrix_text(f"k: {target}")).values()
    assert (job.runner.name, job.gpus, job.no_runner) == (runner, gpus, "")
    assert job.untested == (job.recipe.test is None and "test" in target)


def test_without_a_cpu_runner_a_build_goes_where_it_can_run_or_else_to_the_first():
    jobs = jobs_of(matrix_text("k: {sources: a.cu}", "9.0a;12.0"), policy=RUNNERS.replace("  - {name: cpu", "#"))
    assert [job.runner.name for job in jobs.values()] == ["h100", "a10"]


@pytest.mark.parametrize("keys", ["archs: 12.0", "archs: 8.0, gpus: 2", "archs: 7.5+PTX", "archs: 8.0, runner: h100"])
def test_a_test_that_no_runner_can_run_names_if_no_gpu(keys):
    (job,) = jobs_of(matrix_text(f"k: {{sources: a.cu, test: x, {keys}}}")).values()
    assert job.no_runner.startswith("arch_matrix.yaml:3: ")
    assert "if_no_gpu" in job.no_runner


TREE = {
    **FILES,
    **dict.fromkeys(
        [".gitattributes", "k/.gitattributes", "docs/.gitattributes", ".gitmodules", "k/docs/c.cu"], "100644 1"
    ),
    "third/cutlass": "160000 1",
}


@pytest.mark.parametrize(
    ("inputs", "seen"),
    [
        ("k/*.cuh", ".gitattributes a.cu k/.gitattributes k/b.cuh"),
        ("[k/, '!**/*.cuh']", ".gitattributes a.cu k/.gitattributes k/b.cu k/docs/c.cu"),
        ("['[da]*', arch_matrix.yaml]", ".gitattributes a.cu"),
        ("third/cutlass/include/**", ".gitattributes .gitmodules a.cu third/cutlass"),
    ],
)
def test_a_job_sees_its_inputs_its_sources_and_what_git_needs_for_them(inputs, seen):
    job = jobs_of(matrix_text(f"k:\n  sources: a.cu\n  inputs: {inputs}", more="ignore: docs"), files=TREE)["k-sm_80"]
    assert select_inputs(job, Tree(TREE)) == seen.split()


BASE = matrix_text("k:\n  sources: k/b.cu\n  inputs: k\n  variants: {A: [1], B: [2]}")


def fingerprint(text=BASE, **changes):
    return jobs_of(text, **changes)["k-sm_80"].fingerprint


@pytest.mark.parametrize(
    "change",
    [
        {"files": {**FILES, "k/b.cuh": "100644 2"}},
        {"files": {**FILES, "k/b.cuh": "100755 1"}},
        {"files": {**FILES, "k/new.h": "100644 1"}},
        {"files": {**FILES, ".gitattributes": "100644 1"}},
        {"files": {path.replace("cuh", "h"): entry for path, entry in FILES.items()}},
        {"text": BASE + "    flags: -O0"},
        {"text": BASE.replace("8.0;", "8.0+PTX;")},
        {"text": BASE.replace("A: [1], B: [2]", "B: [2], A: [1]")},
        {"policy": RUNNERS + "epoch: 2"},
        {"policy": RUNNERS.replace("labels: cpu", "labels: cpu, env: {A: b}")},
        {"options": BuildOptions(compiler="nvcc")},
        {"options": BuildOptions(skip_test=True)},
    ],
)
def test_what_changes_a_fingerprint(change):
    assert fingerprint(**change) != fingerprint()


@pytest.mark.parametrize(
    "change",
    [
        {"files": {**FILES, "docs/x.md": "100644 2", "arch_matrix.yaml": "100644 2"}},
        {"commit": "c2"},
        {"text": BASE.replace("8.0;", "7.5;8.0;") + "  other: {sources: a.cu}"},
        {"policy": RUNNERS.replace("gpus: 8", "gpus: 4") + "gate: other"},
        {"options": BuildOptions(dump={"sass": ()}, detailed_log=True)},
    ],
)
def test_what_leaves_a_fingerprint_alone(change):
    assert fingerprint(**change) == fingerprint()


def test_the_quarantines_patterns_join_the_fingerprints_of_jobs_that_test():
    text = matrix_text(
        "k: {sources: a.cu}\nt: {test: x}\nu: {sources: a.cu, test: x, gpus: 99, if_no_gpu: build}", "8.0"
    )
    entries = ["{}", "{a: slow}", "{a: broken}", "{a: slow, b: slow}"]
    plans = [jobs_of(text), *(jobs_of(text, policy=f"{RUNNERS}quarantine: {entry}") for entry in entries)]
    plain, empty, one, reworded, two = (plan["t-sm_80"].fingerprint for plan in plans)
    assert (plain == empty, one == reworded, len({plain, one, two})) == (True, True, 3)
    assert len({(plan["k-sm_80"].fingerprint, plan["u-sm_80"].fingerprint) for plan in plans}) == 1
    assert [job.quarantine for job in plans[2].values()] == [{}, {"a": "slow"}, {}]


def test_without_reuse_the_commit_joins_the_fingerprint():
    assert fingerprint(BASE + "    reuse: false") != fingerprint(BASE + "    reuse: false", commit="c2")


def test_the_runner_gets_the_same_fingerprint_from_the_job_that_it_is_sent():
    keys = "flags: ['-Xcompiler -O2 -g'], instantiate: 'f<int>', variants: {N: 1}, budgets: {registers: 9}"
    for job in jobs_of(matrix_text(f"k: {{sources: a.cu, {keys}}}{WHEEL}")).values():
        received = wire.decode(Job, wire.encode(job), "the job")
        assert Fingerprinter(Tree(FILES), "c1").of(received) == job.fingerprint


def test_a_long_id_is_shortened_and_its_fingerprint_is_not():
    job, _ = jobs_of(matrix_text(f"{'t' * 40}: {{command: x, axes: {{A: {'v' * 40}}}}}")).values()
    assert (len(job_name(job)), job_name(job)[-32:]) == (100, job.fingerprint)


def test_a_job_sees_the_checksums_of_its_archives():
    files = dict.fromkeys(["c/a.cubin.tar.zst", "c/checksums.txt", "c/manifest.json", "d/manifest.json"], "100644 1")
    job = jobs_of(matrix_text("k: {archives: c/*.zst, inputs: []}"), files=files)["k-sm_80"]
    assert select_inputs(job, Tree(files)) == list(files)[:3]
