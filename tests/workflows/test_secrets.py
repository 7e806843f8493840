"""`init` names the policy's secrets in the workflows, and `doctor` notices one that they lack."""

import re

import pytest

from ci_bot.errors import EnvironmentFault
from ci_bot.git import Repository
from ci_bot.onboarding.install import install
from ci_bot.onboarding.repository import check_repository
from tests.support.github.scene import MATRIX_FILE, POLICY_FILE
from tests.workflows.act import ACTION, first_release

WORKFLOW, NIGHTLY = ".github/workflows/ci-bot.yml", ".github/workflows/ci-bot-nightly.yml"
MATRIX = 'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n  t: {command: make, secrets: HF_TOKEN}\n'


@pytest.fixture(autouse=True)
def _with_a_secret(project):
    project.commit({MATRIX_FILE: MATRIX, POLICY_FILE: "secrets: [HF_TOKEN]"})


def init(project, action=None):
    return {change.path: change.state for change in install(Repository(project.root), action, print).changes}


def doctor(project):
    def without_github(name):
        raise EnvironmentFault("there is no GitHub here.")

    findings = check_repository(Repository(project.root), MATRIX_FILE, POLICY_FILE, without_github)
    return [f"{each.state}: {each.message}" for each in findings if each.check in ("secrets", "workflows")]


def named(project, path=WORKFLOW):
    return set(re.findall(r"secrets\.(\w+) }}", (project.root / path).read_text())) - {"CI_BOT_APP_PRIVATE_KEY"}


def test_the_workflows_follow_the_policy(project):
    init(project, ACTION)
    assert named(project) == named(project, NIGHTLY) == {"HF_TOKEN"}
    assert [line for line in doctor(project) if not line.startswith("ok")] == []

    project.write({POLICY_FILE: "secrets: [HF_TOKEN, BUCKET]"})
    assert f"failed: {NIGHTLY} lacks BUCKET, so no job that asks for it can start. Run `ci-bot init`." in doctor(
        project
    )
    assert init(project)[WORKFLOW] == "upgraded"
    assert named(project) == {"HF_TOKEN", "BUCKET"}

    project.write({POLICY_FILE: ""})
    init(project)
    assert named(project) == set()
    assert any("the policy does not list" in line for line in doctor(project))


def test_an_invalid_policy_costs_the_workflows_no_secret(project):
    init(project, ACTION)
    project.write({POLICY_FILE: "secrets: [HF_TOKEN, GITHUB_TOKEN]"})
    assert init(project)[WORKFLOW] == "unchanged"


def test_a_new_commit_of_the_bot_is_no_edit_in_the_jobs_with_secrets_either(project):
    init(project, ACTION)
    for path in project.root.glob(".github/workflows/*"):
        path.write_text(path.read_text().replace(ACTION, ACTION.replace("a" * 40, "b" * 40) + " # v1"))
    assert init(project)[WORKFLOW] == "unchanged"


def test_doctor_reads_an_old_or_an_edited_workflow_too(project):
    project.write(first_release(ACTION))
    assert any(f"{WORKFLOW} lacks HF_TOKEN" in line for line in doctor(project))
    init(project)
    text = (project.root / WORKFLOW).read_text()
    (project.root / WORKFLOW).write_text(text.replace("CI_BOT_SECRET_HF_TOKEN", "HF_TOKEN", 1))
    assert any(f"{WORKFLOW} lacks HF_TOKEN" in line for line in doctor(project))
