"""Finds the CUDA sources that no job builds. A change that adds one would pass without ever being compiled."""

from collections.abc import Iterable, Sequence

from ci_bot.errors import listed, quoted
from ci_bot.matrix.inputs import ignored_files, visible_paths
from ci_bot.matrix.schema import REQUIRED, Matrix, Target
from ci_bot.model.tree import Tree

MAX_FILES_NAMED = 5


def unbuilt_sources(matrix: Matrix, tree: Tree) -> list[str]:
    """The `.cu` files that no required target has among its `sources`, and that none with a `command` sees."""
    built = _seen_by((target for target in matrix.targets.values() if target.required and target.is_in(REQUIRED)), tree)
    built.difference_update(ignored_files(matrix.ignore, tree))
    built.update(tree.submodules)
    return [path for path in tree.paths if path.endswith(".cu") and path not in built]


def _seen_by(targets: Iterable[Target], tree: Tree) -> set[str]:
    seen: set[str] = set()
    for target in targets:
        seen.update(visible_paths(target, tree, hidden=()) if target.command else tree.select(target.sources))
    return seen


def added_source_warnings(added: Sequence[str], matrix: Matrix, tree: Tree) -> tuple[str, ...]:
    """The warnings for those of `unbuilt_sources` that a change adds."""
    ignored = set(ignored_files(matrix.ignore, tree))
    outside_the_gate = _seen_by(matrix.targets.values(), tree) - ignored
    groups = (
        (
            [path for path in added if path in outside_the_gate],
            "only advisory targets or those of a tier build",
            "the gate should depend on that code, add it to a required target",
        ),
        (
            [path for path in added if path not in ignored and path not in outside_the_gate],
            "no `sources` matches and no target with a `command` sees",
            "that code should be built, widen a target's `sources`, or the `inputs` of one with a `command`",
        ),
        (
            [path for path in added if path in ignored],
            "`ignore` hides from every job",
            "that code should be built, narrow `ignore`",
        ),
    )
    return tuple(
        f"{matrix.places.file}: this change adds {listed((quoted(path, 200) for path in paths), MAX_FILES_NAMED)}, "
        f"which {cause}. If {remedy}."
        for paths, cause, remedy in groups
        if paths
    )
