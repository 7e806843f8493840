"""Shards, retries and the quarantine from end to end: from the two files to the gate, the comment and the JSON."""

import sys

MATRIX = f"""
TORCH_CUDA_ARCH_LIST: "8.0"
targets:
  t: {{test: {sys.executable} -m pytest, gpus: 0, retries: 1, inputs: test_a.py}}
"""
TESTS = """
import os
def test_known(): assert False, "as ever"
def test_flaky(): assert os.path.exists("seen") or os.mkdir("seen"), "by chance"
"""


def test_a_pass_under_quarantine_is_reused_until_the_entry_is_gone(project):
    policy = 'quarantine: {"*test_known": "the driver"}'
    project.commit({"arch_matrix.yaml": MATRIX, "test_a.py": TESTS, "config/ci-bot.yaml": policy})
    first = project.run("local", "/bot run", "--json").json
    (job,) = first["jobs"]
    assert (first["gate"]["state"], job["retries"]) == ("success", 1)
    assert [test["name"] for test in job["flaky_tests"]] == ["test_a.py::test_flaky"]
    assert [(test["reason"], test["passed"]) for test in job["quarantined_tests"]] == [("the driver", False)]
    assert "`test_a.py::test_known` is quarantined (`the driver`)" in first["comment"]

    project.commit({"README.md": "other"})
    assert project.run("local", "/bot run", "--json").json["jobs"][0]["state"] == "reused"

    project.commit({"config/ci-bot.yaml": "gate: gpu-ci"})
    assert project.run("local", "/bot run", "--json").json["gate"]["state"] == "failure"


def test_one_shards_broken_test_fails_the_gate_in_spite_of_retries(project):
    matrix = MATRIX.replace("retries: 1", "retries: 1, shards: 3")
    project.commit({"arch_matrix.yaml": matrix, "test_a.py": TESTS})
    answer = project.run("local", "/bot run --disable-fail-fast", "--json").json
    assert answer["gate"]["state"] == "failure"
    assert sorted(job["state"] for job in answer["jobs"]) == ["failed", "passed", "passed"]
    assert "- `test_a.py::test_known`" in answer["comment"]
