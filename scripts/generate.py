"""Writes the two JSON Schemas, the nightly workflow and the tables of commands in docs/comments.md.

Run it with `make generate`. A test fails while one of these files is out of date.
"""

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

# The workflow ci-bot-reconcile recognizes a scheduled build by this name.
run-name: "ci-bot: schedule"

# This workflow has the same jobs as ci-bot.yml. It is a separate file because, after 60 days without activity in a
# public repository, GitHub disables any workflow that has a `schedule`, for all of that workflow's events.
on:
  schedule:
    - cron: "23 3 * * *"
"""


def generated() -> dict[Path, str]:
    """Maps each generated file to the text that it should have."""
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
