"""A change that adds a CUDA source which no job builds gets a warning."""

import pytest

from ci_bot.matrix.schema import load_matrix
from ci_bot.matrix.unbuilt import added_source_warnings, unbuilt_sources
from ci_bot.model.tree import FILE_MODE, Tree
from tests.support.project import kernel

TREE = Tree(dict.fromkeys(["csrc/a.cu", "csrc/a.cuh", "csrc/moe/b.cu", "bench/c.cu"], f"{FILE_MODE} 1"))


def matrix(target, more=""):
    return load_matrix(f'TORCH_CUDA_ARCH_LIST: "8.0"\n{more}\ntargets:\n  t: {{{target}}}\n'.encode())


@pytest.mark.parametrize(
    ("target", "more", "unbuilt"),
    [
        ("sources: csrc/*.cu", "", ["bench/c.cu", "csrc/moe/b.cu"]),
        ("sources: ['**/*.cu', '!bench/**']", "", ["bench/c.cu"]),
        ("command: make", "", []),
        ("command: make, inputs: csrc", "", ["bench/c.cu"]),
        ("command: make, inputs: csrc, sources: bench/*.cu", "", []),
        ("command: make", "ignore: bench", ["bench/c.cu"]),
        ("test: pytest", "", ["bench/c.cu", "csrc/a.cu", "csrc/moe/b.cu"]),
    ],
)
def test_which_sources_are_unbuilt(target, more, unbuilt):
    assert unbuilt_sources(matrix(target, more), TREE) == unbuilt


def test_the_remedy_names_the_key_at_fault():
    added = ["bench/c.cu", "csrc/moe/b.cu"]
    unmatched, hidden = added_source_warnings(added, matrix("sources: csrc/*.cu", "ignore: bench"), TREE)
    assert '"csrc/moe/b.cu", which no `sources` matches' in unmatched
    assert '"bench/c.cu", which `ignore` hides' in hidden


def test_on_github_only_a_file_that_the_change_adds_is_named(github):
    github.push({"old/forgotten.cu": kernel()})
    pull = github.open_pull({"moe/new.cu": kernel()})
    for reply in (pull.comment("/bot run").finish().reply, pull.comment("/bot status").reply):
        assert ("moe/new.cu" in reply, "forgotten.cu" in reply, pull.gate.state) == (True, False, "success")


def test_locally_too(project):
    text = 'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n  t: {command: "true", inputs: csrc}\n'
    project.commit({"arch_matrix.yaml": text, "csrc/a.cu": "", "old.cu": ""})
    project.write({"moe/new.cu": ""})
    for subcommand in ("plan", "local"):
        done = project.run(subcommand, "/bot run")
        assert (done.status, "moe/new.cu" in done.output, "old.cu" in done.output) == (0, True, False)
