"""Writes the files that are made from the code: `make generate`. A test fails while one is out of date."""

import json
import re
from pathlib import Path

from ci_bot.matrix.schema import matrix_schema
from ci_bot.policy import Policy, policy_schema
from ci_bot.render.replies import render_help

ROOT = Path(__file__).parents[1]
_HELP = re.compile(r"(?<=<!-- generated from the grammar -->\n).*?(?=<!-- end -->)", re.DOTALL)
_NIGHTLY = """\
name: ci-bot-nightly

# `reconcile` knows a scheduled build by this name.
run-name: "ci-bot: schedule"

# The jobs are those of ci-bot.yml. They have a workflow of their own because GitHub disables one with a `schedule`,
# for all of its events, after 60 days without activity in a public repository.
on:
  schedule:
    - cron: "23 3 * * *"
"""


def generated() -> dict[Path, str]:
    comments = ROOT / "docs/comments.md"
    pipeline = (ROOT / "workflows/ci-bot.yml").read_text()
    return {
        ROOT / "config/arch_matrix.schema.json": json.dumps(matrix_schema(), indent=2) + "\n",
        ROOT / "config/ci-bot.schema.json": json.dumps(policy_schema(), indent=2) + "\n",
        ROOT / "workflows/ci-bot-nightly.yml": _NIGHTLY + pipeline[pipeline.index("\npermissions: {}") :],
        comments: _HELP.sub(lambda _: render_help(Policy().prefix), comments.read_text()),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
