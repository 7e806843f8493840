"""Checks the matrix's file patterns against the files of a commit.

A wrong pattern would make a job build or test fewer files than its author meant, and still pass. So it is refused.
"""

import posixpath
from collections.abc import Callable
from functools import cache

from ci_bot import globs
from ci_bot.errors import InputError, quoted
from ci_bot.matrix.inputs import folders_reached, ignored_files, matches_nothing, matching_paths, visible_paths
from ci_bot.matrix.near_miss import near_misses
from ci_bot.matrix.schema import Matrix, Target
from ci_bot.matrix.units import compile_units, sources_named_by
from ci_bot.model.tree import Tree


def check_patterns(matrix: Matrix, tree: Tree) -> None:
    ignored = set(ignored_files(matrix.ignore, tree))
    # A search for near misses takes a second in a large tree, and targets often share patterns, so it is cached.
    near = cache(lambda pattern: near_misses(pattern, tree.paths))
    for name in matrix.targets:
        _check_built_files(matrix, name, "sources", tree, ignored)
        _check_built_files(matrix, name, "archives", tree, ignored)
        _check_units(matrix, name, tree)
        _check_inputs(matrix, name, tree, ignored, near)


def _check_built_files(matrix: Matrix, name: str, key: str, tree: Tree, ignored: set[str]) -> None:
    """Checks the patterns of a target's `sources` or `archives`, whichever `key` names."""
    target = matrix.targets[name]
    patterns: tuple[str, ...] = getattr(target, key)
    for position, pattern in enumerate(patterns):
        if error_text := _no_match_error(pattern, tree, has_submodules=target.checkout.submodules):
            raise matrix.error(name, (key, position), error_text)
    # The tree does not list the files inside a submodule, so those can be checked only later, on the runner.
    matched = matching_paths(patterns, tree) if target.checkout.submodules else tree.select(patterns)
    if patterns and not matched:
        raise matrix.error(name, key, "the ! patterns leave no file. Remove one.")
    if hidden := ignored.intersection(tree.select(patterns)):
        message = f"`ignore` hides {quoted(min(hidden))} from every job. Narrow `ignore`, or leave it out here with !."
        raise matrix.error(name, key, message)


def _check_inputs(
    matrix: Matrix, name: str, tree: Tree, ignored: set[str], near: Callable[[str], dict[str, str]]
) -> None:
    """Checks the patterns of a target's `inputs`.

    A tool such as pytest finds its own test files. If a wrong pattern hides some of them, it passes without them.
    """
    target = matrix.targets[name]
    for position, pattern in enumerate(target.inputs):
        if pattern.startswith("!"):
            continue
        if matches_nothing(pattern, target, tree):
            error_text = _misspelling_error(pattern, near(pattern), target, tree, {*ignored, matrix.places.file})
        else:
            error_text = _all_hidden_error(pattern, target, tree, ignored)
        if error_text:
            raise matrix.error(name, ("inputs", position), error_text)
    names_its_inputs = "inputs" in target.model_fields_set and target.inputs
    if (
        names_its_inputs
        and (target.command or target.test or target.bench)
        and not matching_paths(globs.with_contents(target.inputs), tree)
    ):
        raise matrix.error(
            name, "inputs", "these match no file, so the job would never run again. Check their spelling."
        )


def _misspelling_error(pattern: str, near: dict[str, str], target: Target, tree: Tree, hidden: set[str]) -> str | None:
    """The error message for a pattern that matches nothing, if it nearly matches a path that the job does not see.

    A path that the matrix leaves out on purpose does not count.
    """
    if not near:
        return None
    left_out = globs.with_contents([other[1:] for other in target.inputs if other.startswith("!")])
    accounted_for = {*hidden, *visible_paths(target, tree, hidden=hidden), *tree.select(left_out)}
    if meant := next((named for path, named in near.items() if path not in accounted_for), None):
        return (
            f"{quoted(pattern)} matches no file, and the job would not see {quoted(meant, 200)}. "
            f"Correct the pattern or, if the job is meant to go without that path, add {quoted('!' + meant, 200)}."
        )
    return None


def _all_hidden_error(pattern: str, target: Target, tree: Tree, ignored: set[str]) -> str | None:
    """The error message for a pattern whose files are all left out again, by `!` patterns or by `ignore`."""
    left_out = [other for other in target.inputs if other.startswith("!")]
    if not (kept := matching_paths(globs.with_contents([pattern, *left_out]), tree)):
        return (
            f"the ! patterns leave out all that {quoted(pattern)} names, wherever they stand in the list. "
            "Narrow them, or remove the pattern."
        )
    if ignored.issuperset(kept):
        return f"`ignore` hides all that {quoted(pattern)} names. Narrow `ignore`, or remove the pattern."
    return None


def _no_match_error(pattern: str, tree: Tree, *, has_submodules: bool) -> str | None:
    """The error message for a pattern of `sources` or `archives` that matches no file, or None if it is fine."""
    if pattern.startswith("!") or tree.select([pattern]):
        return None
    if submodules := folders_reached([pattern], tree.submodules):
        if has_submodules:
            return None
        if not pattern.startswith("*"):
            return f"{quoted(pattern)} points into {submodules[0]}. Add `checkout: {{submodules: true}}`."
    if tree.select([f"{pattern}/**"]):
        return (
            f"{quoted(pattern)} matches no file: it is a folder. Write a pattern such as {quoted(pattern + '/*.cu')}."
        )
    elsewhere = tree.select([f"**/{posixpath.basename(pattern)}"])
    hint = f"Patterns start at the repository's root; there is {quoted(elsewhere[0])}." if elsewhere else ""
    return f"{quoted(pattern)} matches no file. {hint or 'Check its spelling, and that git does not ignore the files.'}"


def _check_units(matrix: Matrix, name: str, tree: Tree) -> None:
    target = matrix.targets[name]
    try:
        sources = sorted({unit.source for unit in compile_units(target, tree.select(target.sources))})
    except InputError as error:
        raise matrix.error(name, "sources", str(error)) from None
    if target.checkout.submodules:
        return
    for pattern in target.instantiate:
        if not sources_named_by(pattern, sources):
            message = f"{quoted(pattern)} is none of the target's sources. Name one, such as {quoted(sources[0])}."
            raise matrix.error(name, ("instantiate", pattern), message)
