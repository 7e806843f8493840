"""`ci-bot plan` and `ci-bot build`, and the habits of the command line."""

import subprocess

import pytest

from ci_bot import __version__
from ci_bot.cli.main import SUBCOMMANDS
from tests.support.github.scene import FILES, GitHub
from tests.support.project import CI_BOT, ci_bot, kernel

MATRIX = """\
TORCH_CUDA_ARCH_LIST: "8.0;9.0a+PTX"
targets:
  k: {sources: "*.cu", compiler: nvrtc, test: "false"}
  t: {test: "false", needs: k, archs: "8.0"}
"""


def test_plan_shows_what_github_would_start(project):
    planned = project.write(FILES).run("plan", "/bot run --disable-fail-fast", "--json").json
    assert planned["command"] == {"verb": "run", "fail_fast": False, "reason": None}
    with GitHub() as github:
        entries = github.open_pull({"README.md": "Other words."}).comment("/bot run").entries()
    assert [(f"{job['id']} {job['fingerprint']}", job["labels"]) for job in planned["jobs"]] == [
        (entry["name"], entry["labels"]) for entry in entries
    ]
    assert not (project.root / ".ci-bot").exists()


@pytest.mark.parametrize(
    ("body", "command"),
    [("> /bot run", None), ('/bot skip --comment "docs"', {"verb": "skip", "fail_fast": True, "reason": "docs"})],
)
def test_plan_of_what_starts_no_job(project, body, command):
    assert project.write(FILES).run("plan", body, "--json").json == {
        "schema_version": 1,
        "command": command,
        "jobs": [],
    }


def test_build_runs_no_test_and_takes_the_list_from_the_environment(project):
    project.write({"arch_matrix.yaml": MATRIX, "a.cu": kernel()})
    done = project.run("build", "--out", "o", "--json", "--no-cache", env={"TORCH_CUDA_ARCH_LIST": "8.6+PTX"})
    assert [(job["id"], job["state"], job["compiled"], job["problems"]) for job in done.json["jobs"]] == [
        ("k-sm_86", "passed", 1, [])
    ]
    files = sorted(path.name for path in (project.root / "o/k-sm_86").iterdir())
    assert files == ["a_compute_86.ptx", "a_sm_86.cubin.tar.zst", "manifest.json"]


def test_build_annotates_errors_on_github_only(project):
    project.write({"arch_matrix.yaml": MATRIX, "a,b.cu": kernel(body="x[0] = y;")})
    assert project.run("build", "*-sm_80").stderr == ""
    done = project.run("build", "*-sm_80", env={"GITHUB_ACTIONS": "true"})
    assert (done.status, done.stderr) == (
        1,
        '::error file=a%2Cb.cu,line=2,title=k-sm_80::identifier "y" is undefined\n',
    )


def test_build_against_a_revision_shows_what_changed(project):
    project.commit({"arch_matrix.yaml": MATRIX, "a.cu": kernel("same") + kernel("grows") + kernel("gone")})
    project.write(
        {"a.cu": "// A comment.\n" + kernel("same") + kernel("grows", "x[0] = sinf(x[1]);") + kernel("fresh")}
    )
    kernels = project.run("build", "k-sm_80", "--against", "HEAD", "--json").json["kernels"]
    assert kernels["architectures"] == [{"arch": "sm_80", "identical": 1, "changed": 1, "added": 1, "removed": 1}]
    grows = kernels["changes"][0]
    assert (grows["name"], grows["after"]["registers"] > grows["before"]["registers"]) == ("grows", True)
    assert (
        f"{grows['before']['registers']} → {grows['after']['registers']}"
        in project.run("build", "k-sm_80", "--against", "HEAD").stdout
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["biuld"], 'Did you mean "build"?'),
        (["-v", "-C", "build", "biuld", "-C"], 'unknown subcommand "biuld". Did you mean "build"?'),
        (["cache", "claer"], 'unknown action "claer". Did you mean "clear"?'),
        (["archs", "8.0", "--format", "cmak"], 'unknown format "cmak". Did you mean "cmake"?'),
        (["build", "--nocache"], 'Did you mean "--no-cache"?'),
        (["build", "k-sm_8"], 'Did you mean "k-sm_80"?'),
        (["build", "-j", "0"], "Give 1 or more"),
        (["build", "--out", "a.cu"], "is a file"),
        (["build", "--against", "nowhere"], "is not a commit"),
        (["plan", "--matrix", "gone.yaml"], "no such file"),
        (["plan", "-C", "gone"], "Name a folder"),
        (["plan", "-C", "/"], "not in a git repository"),
        (["plan", "/bot", "run"], "Put quotes around"),
    ],
)
def test_bad_arguments_are_status_2_with_a_remedy(project, arguments, message):
    done = project.write({"arch_matrix.yaml": MATRIX, "a.cu": kernel()}).run(*arguments, "--json")
    assert (done.status, message in done.json["error"]["message"], message in done.stderr) == (2, True, True)


def test_event_outside_a_workflow_says_what_is_missing():
    done = ci_bot("event", "plan")
    assert (done.status, "is not set" in done.stderr) == (3, True)


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_each_help_has_examples(subcommand):
    assert f"ci-bot {subcommand}" in ci_bot(subcommand, "--help").stdout.partition("examples:")[2]


def test_the_version():
    assert ci_bot("--version").stdout == f"ci-bot {__version__}\n"


def test_a_reader_that_leaves_early_gets_no_complaint():
    with subprocess.Popen([*CI_BOT, "archs", "8.0"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
