"""Writes the policy's secrets into the text of a workflow, and reads them out of one."""

import json
import re
from collections.abc import Sequence

from ci_bot.worker.secrets import WORKFLOW_PREFIX

_PLACEHOLDER = "SECRET_NAME"
_VARIABLE = re.compile(rf"^ +{WORKFLOW_PREFIX}{_PLACEHOLDER}: .*\n", re.MULTILINE)
_STAGES = ("build", "test")
# These are the two jobs with the comment above them, their places in `needs`, and every other line that is for them.
_FOR_SECRETS = re.compile(
    r"(?:^  #.*\n)*^  \w+-with-secrets:\n(?:    .*\n)+\n|, \w+-with-secrets|^.*(?:_with_secrets|named-secrets).*\n",
    re.MULTILINE,
)


def with_secrets(shipped: str, names: Sequence[str]) -> str:
    """Names each secret by itself. Without any, the workflow loses the two jobs that would get them."""
    if not names:
        return _FOR_SECRETS.sub("", shipped)
    announced = shipped.replace(json.dumps(_PLACEHOLDER), json.dumps(" ".join(names)))
    return _VARIABLE.sub(lambda line: "".join(line[0].replace(_PLACEHOLDER, name) for name in names), announced)


def handed_secrets(workflow: str) -> list[str]:
    """The secrets that a workflow announces to `plan` and hands to both stages. The workflow may have been edited."""
    announced = re.search(r"^ +named-secrets: ([^#\n]*)", workflow, re.MULTILINE)
    handed = re.findall(rf"^ +{WORKFLOW_PREFIX}(\w+): .*secrets\.", workflow, re.MULTILINE)
    return [
        name for name in re.findall(r"\w+", announced[1] if announced else "") if handed.count(name) >= len(_STAGES)
    ]
