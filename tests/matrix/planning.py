"""Makes jobs from the text of a matrix and a policy, without a repository."""

import textwrap

from ci_bot.matrix.definitions import required_definitions, tier_definitions
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.jobs import AvailableRunners, assign_runners
from ci_bot.matrix.patterns import check_patterns
from ci_bot.matrix.schema import load_matrix
from ci_bot.model.job import BuildOptions
from ci_bot.model.tree import Tree
from ci_bot.policy import load_policy

FILES = dict.fromkeys(["a.cu", "k/b.cu", "k/b.cuh", "other/b.cu", "docs/x.md", "arch_matrix.yaml"], "100644 1")
RUNNERS = """
runners:
  - {name: a10, arch: "8.6", labels: a10}
  - {name: a100, arch: "8.0", labels: a100}
  - {name: h100, arch: "9.0", gpus: 8, labels: h100}
  - {name: cpu, labels: cpu}
"""


def matrix_text(targets, archs="8.0;9.0a", more=""):
    """The text of a matrix with these targets. The first target is on line 3."""
    return (
        f'TORCH_CUDA_ARCH_LIST: "{archs}"\ntargets:\n{textwrap.indent(textwrap.dedent(targets).strip(), "  ")}\n{more}'
    )


def jobs_of(text, *, policy=RUNNERS, files=FILES, tier=None, options=None, commit="c1"):
    matrix, tree = load_matrix(text if isinstance(text, bytes) else text.encode()), Tree(files)
    check_patterns(matrix, tree)
    definitions = tier_definitions(matrix, tier) if tier else required_definitions(matrix)
    jobs = assign_runners(
        matrix, definitions, AvailableRunners.of(load_policy(policy.encode())), options or BuildOptions()
    )
    return {job.id: job for job in Fingerprinter(tree, commit).stamp(jobs)}
