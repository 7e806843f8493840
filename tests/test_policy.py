"""The policy as people save it, and as they get it wrong."""

import pytest

from ci_bot.errors import InputError
from ci_bot.policy import load_policy
from tests.matrix.planning import RUNNERS


@pytest.mark.parametrize("content", [None, b"", b"# Nothing yet.\n", b"roles: {override: {users: alice}}"])
def test_every_key_of_the_policy_has_a_default(content):
    policy = load_policy(content)
    assert (policy.gate, policy.prefix, policy.runners[0].labels) == ("gpu-ci", "/bot", ("ubuntu-24.04",))
    assert (policy.roles.run.permission, policy.roles.override.permission) == ("write", "maintain")


def test_a_policy_as_people_save_it():
    saved = RUNNERS.replace('"', "").replace("\n", "\r\n").encode("utf-16")
    assert load_policy(saved) == load_policy(RUNNERS.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prefix: bot", "Write a slash"),
        ("roles: {run: {permission: push}}", "'write'"),
        ("roles: {run: {users: [acme/team]}}", "cannot read teams"),
        ("runners: []", "the list is empty"),
        ("runners: [{name: a, lables: x}]", 'Did you mean "labels"?'),
        ("runners: [{name: a, labels: 'x, y'}]", "holds a comma"),
        ("runners: [{name: a, labels: x}, {name: A, labels: y}]", "two runners"),
        ("runners: [{name: a, labels: x, gpus: 2}]", "go together"),
        ("runners: [{name: a, labels: x, arch: Ampere}]", "several architectures"),
        ("events: {pull_request: always}", "'hint'"),
        ("quarantine: {'*test_known': ''}", "the reason is empty"),
        ("quarantine: {'*test_known': ' '}", "the reason is empty"),
    ],
)
def test_a_fault_in_the_policy(text, message):
    with pytest.raises(InputError, match=r"^config/ci-bot.yaml:2: ") as error:
        load_policy(f"# The policy.\n{text}".encode())
    assert message in str(error.value)
