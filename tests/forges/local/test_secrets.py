"""Secrets under `ci-bot local` and `ci-bot build`, which take them from the environment."""

import os
import textwrap
from pathlib import Path

import pytest

from tests.support.project import kernel

VALUE = "first-value-4711"
ENV = {"CUDA_VISIBLE_DEVICES": "", "MODELS": VALUE}


def set_up(project, targets, policy="secrets: [MODELS]", **files):
    matrix = 'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n' + textwrap.indent(textwrap.dedent(targets), "  ")
    project.commit({"arch_matrix.yaml": matrix, "config/ci-bot.yaml": policy, "k.cu": kernel(), **files})


def run(project, **variables):
    done = project.run("local", "/bot run --disable-fail-fast", "--json", "--verbose", env={**ENV, **variables})
    kept = [*(project.root / ".ci-bot").rglob("*"), *Path(os.environ["CI_BOT_CACHE_DIR"]).rglob("*")]
    assert [
        path for path in kept if VALUE in path.name or (path.is_file() and VALUE.encode() in path.read_bytes())
    ] == []
    assert VALUE not in done.output
    return {job["id"].removesuffix("-sm_80"): job["state"] for job in done.json["jobs"]}, done.json["comment"]


def test_only_the_target_that_asks_gets_the_secret(project):
    set_up(
        project,
        """\
        with: {gpus: 0, secrets: MODELS, setup: 'test ${#MODELS} = 16', test: 'test ${#MODELS} = 16; echo $MODELS'}
        without: {gpus: 0, test: 'test -z "${MODELS+set}"'}
        """,
    )
    assert run(project)[0] == {"with": "passed", "without": "passed"}
    states, comment = run(project, MODELS="")
    assert states == {"with": "failed", "without": "reused"}
    assert "the secret MODELS is unset or empty" in comment


def test_a_file_that_holds_the_secret_is_withheld_and_only_an_output_fails_the_job(project):
    set_up(
        project,
        """\
        log:
          gpus: 0
          secrets: MODELS
          artifacts: logs
          test: |
            mkdir logs "$CI_BOT_OUT/.git" "$CI_BOT_OUT/$MODELS" "$CI_BOT_OUT/empty-$MODELS"
            echo fine | tee logs/fine "$CI_BOT_OUT/$MODELS/named"
            env | tee logs/env "$CI_BOT_OUT/.git/config" | gzip > logs/env.gz
        wheel: {secrets: MODELS, command: 'env | gzip > "$CI_BOT_OUT/built.gz"'}
        user: {needs: wheel, gpus: 0, test: "true"}
        """,
    )
    states, comment = run(project)
    assert states == {"log": "passed", "wheel": "failed", "user": "failed"}
    assert "this output is withheld, as it holds the secret MODELS" in comment
    assert "this file is withheld" in comment
    kept = {path.name for path in project.root.glob(".ci-bot/runs/*/out/**/*") if path.is_file()}
    assert kept == {"fine", "manifest.json"}


def test_a_failed_test_is_named_without_the_secret(project):
    report = '<testsuite><testcase name="t[$MODELS]"><failure message="denied: $MODELS"/></testcase></testsuite>'
    set_up(
        project,
        "t: {gpus: 0, secrets: MODELS, test: bash t.sh}",
        **{"t.sh": f'cat > "$CI_BOT_OUT/junit.xml" <<END\n{report}\nEND\n'},
    )
    states, comment = run(project)
    assert states == {"t": "failed"}
    assert "denied: ***" in comment


def test_a_secret_that_setup_gives_the_compiler_stays_out_of_the_cache_and_the_outputs(project):
    source = '#include "made.h"\n#warning compiled\n__device__ char text[] = TEXT;\n' + kernel(
        body="x[0] = text[(int)x[1]];"
    )
    set_up(
        project,
        """k: {sources: k.cu, secrets: MODELS, setup: 'echo "#define TEXT \\"$MODELS\\"" > made.h'}""",
        **{"k.cu": source},
    )
    before = set(Path(os.environ["CI_BOT_CACHE_DIR"]).rglob("*"))
    states, comment = run(project)
    assert states == {"k": "failed"}
    assert "this output is withheld" in comment
    assert {path for path in Path(os.environ["CI_BOT_CACHE_DIR"]).rglob("*") if path.is_file()} <= before


def test_the_compilers_get_no_secret(project):
    """nvcc reads this variable, so it would fail if it had the secret."""
    set_up(project, "k: {sources: k.cu, secrets: NVCC_APPEND_FLAGS, setup: 'true'}", "secrets: NVCC_APPEND_FLAGS")
    assert run(project, NVCC_APPEND_FLAGS="--no-such-flag")[0] == {"k": "passed"}


def test_build_withholds_a_secret_from_other_targets(project):
    set_up(project, """a: {secrets: MODELS, command: 'test -n "$MODELS"'}\nb: {command: 'test -z "$MODELS"'}""")
    assert project.run("build", env=ENV).status == 0
    assert "the secret MODELS is unset" in project.run("build", env={**ENV, "MODELS": ""}).output


@pytest.mark.parametrize(
    ("target", "policy", "message"),
    [
        ("{command: make, secrets: MODEL}", "secrets: MODELS", 'does not list "MODEL". Did you mean "MODELS"?'),
        ("{command: make, secrets: MODELS}", "", "arch_matrix.yaml:3: targets.t.secrets: the policy does not list"),
        (
            "{sources: k.cu, secrets: MODELS}",
            "secrets: MODELS",
            "only `setup`, `command`, `test` and `bench` get secrets",
        ),
        ("{command: make, secrets: MODELS, env: {MODELS: x}}", "secrets: MODELS", "also sets MODELS"),
        ("{command: make}", "secrets: [GITHUB_TOKEN]", "is GitHub's own"),
        ("{command: make}", "secrets: [github_token]", "is GitHub's own"),
        ("{command: make}", "secrets: [A, CI_BOT_APP_PRIVATE_KEY]", "config/ci-bot.yaml:1: secrets"),
        ("{command: make}", "secrets: [A, a]", "twice"),
    ],
)
def test_a_secret_that_is_not_allowed_is_refused(project, target, policy, message):
    set_up(project, f"t: {target}", policy)
    done = project.run("plan")
    assert done.status == 2
    assert message in done.output
