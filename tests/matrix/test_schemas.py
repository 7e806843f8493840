"""An editor that checks the files against their schemas agrees with the bot."""

import jsonschema
import pytest
import yaml

from ci_bot.matrix.schema import load_matrix, matrix_schema
from ci_bot.policy import load_policy, policy_schema
from tests.docs.test_docs import YAML

LOOSE = {
    "matrix": """
version: 1
TORCH_CUDA_ARCH_LIST: [8.0, 9.0a]
tiers: {nightly: 8.6}
targets:
  k: {sources: a.cu, flags: -O3 -g, variants: {N: [1, 2], T: half}, instantiate: "f<int>", libs: thrust,
      axes: {SHARD: [1, 2], ONE: 1}, env: {A: 4, B: true}, archs: 8.0, timeout_minutes: 0.5}
""",
    "policy": "version: 1\nepoch: 2\nrunners: [{name: a, arch: 9.0, labels: h100}]\nroles: {run: {users: alice}}",
}


def check(text):
    is_matrix = "targets:" in text
    jsonschema.validate(yaml.safe_load(text), matrix_schema() if is_matrix else policy_schema())
    return (load_matrix if is_matrix else load_policy)(text.encode())


@pytest.mark.parametrize("text", [*YAML.values(), *LOOSE.values()], ids=[*YAML, *LOOSE])
def test_what_the_bot_takes_the_schema_takes(text):
    assert check(text)


@pytest.mark.parametrize(
    ("right", "wrong"), [("sources", "soruces"), ("thrust", "boost"), ("0.5", "soon"), ("labels", "label")]
)
def test_the_schema_catches_a_mistake(right, wrong):
    (text,) = (text.replace(right, wrong) for text in LOOSE.values() if right in text)
    with pytest.raises(jsonschema.ValidationError):
        check(text)
