"""A secret, shards and a retry in one pipeline, under act."""

import re
import sys

from tests.support.github.scene import MATRIX_FILE, POLICY_FILE

VALUE = "not-a-real-token"
MATRIX = f"""\
TORCH_CUDA_ARCH_LIST: "8.0"
targets:
  models:
    gpus: 0
    secrets: [HF_TOKEN]
    shards: 3
    retries: 1
    test: {sys.executable} -m pytest -v -p no:cacheprovider --junitxml "$CI_BOT_OUT/junit.xml" test_models.py
"""
SUITE = """\
import os
from pathlib import Path

import pytest


@pytest.mark.parametrize("number", range(12))
def test_model(number):
    assert len(os.environ["HF_TOKEN"]) == 16
    if number == BROKEN:
        raise RuntimeError("denied for " + os.environ["HF_TOKEN"])


def test_flaky():
    is_retry = Path("tried").exists()
    Path("tried").touch()
    assert is_retry
"""


def test_a_secret_three_shards_and_a_retry_are_green_until_one_test_breaks(act):
    act.install_workflows(["HF_TOKEN"])
    act.github.commit({MATRIX_FILE: MATRIX, POLICY_FILE: "secrets: [HF_TOKEN]"})
    shards = [f"models-sm_80-{shard}of3" for shard in (1, 2, 3)]

    pull = act.github.open_pull({"test_models.py": SUITE.replace("BROKEN", "None")})
    played = act.play(pull.comment("/bot run", queued=True), "-s", f"HF_TOKEN={VALUE}")
    assert played.jobs == dict.fromkeys(["plan", *shards, "report"], "success")
    assert sorted(map(int, re.findall(r"::test_model\[(\d+)\] PASSED", played.log))) == list(range(12))
    assert re.findall(r"::test_flaky (PASSED|FAILED)", played.log) == ["FAILED", "PASSED"]
    assert pull.gate.state == "success"
    assert "test_flaky" in pull.reply

    pull.push({"test_models.py": SUITE.replace("BROKEN", "7")})
    broken = pull.comment("/bot run --disable-fail-fast", queued=True)
    played = act.play(broken, "-s", f"HF_TOKEN={VALUE}")
    assert sorted(played.jobs[shard] for shard in shards) == ["failure", "success", "success"]
    assert pull.gate.state == "failure"
    assert "denied for ***" in pull.reply
    uploaded = [content for artifact in broken.run.artifacts for content in artifact.files.values()]
    assert not any(VALUE.encode() in content for content in [*uploaded, pull.reply.encode()])
