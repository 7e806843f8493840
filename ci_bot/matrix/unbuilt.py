"""Finds the CUDA sources that no job builds. A change that adds one would pass without ever being compiled."""

from collections.abc import Sequence

from ci_bot.errors import listed, quoted
from ci_bot.matrix.inputs import ignored_files, visible_paths
from ci_bot.matrix.schema import Matrix
from ci_bot.model.tree import Tree

MAX_FILES_NAMED = 5


def unbuilt_sources(matrix: Matrix, tree: Tree) -> list[str]:
    """The `.cu` files that no target has among its `sources`, and that no target with a `command` sees."""
    built: set[str] = set()
    for target in matrix.targets.values():
        built.update(visible_paths(target, tree, hidden=()) if target.command else tree.select(target.sources))
    built.difference_update(ignored_files(matrix.ignore, tree))
    built.update(tree.submodules)
    return [path for path in tree.paths if path.endswith(".cu") and path not in built]


def added_source_warnings(added: Sequence[str], matrix: Matrix, tree: Tree) -> tuple[str, ...]:
    """The warnings for those of `unbuilt_sources` that a change adds."""
    ignored = set(ignored_files(matrix.ignore, tree))
    groups = (
        (
            [path for path in added if path not in ignored],
            "no `sources` matches and no target with a `command` sees",
            "widen a target's `sources`, or the `inputs` of one with a `command`",
        ),
        ([path for path in added if path in ignored], "`ignore` hides from every job", "narrow `ignore`"),
    )
    return tuple(
        f"{matrix.places.file}: this change adds {listed((quoted(path, 200) for path in paths), MAX_FILES_NAMED)}, "
        f"which {cause}. If that code should be built, {remedy}."
        for paths, cause, remedy in groups
        if paths
    )
