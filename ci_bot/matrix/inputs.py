"""Which files of a tree a job sees, and whether the matrix's patterns fit the tree."""

import posixpath
from bisect import bisect_left
from collections.abc import Sequence

from ci_bot import globs
from ci_bot.errors import InputError, quoted
from ci_bot.matrix.schema import Matrix
from ci_bot.matrix.units import compile_units, sources_named_by
from ci_bot.model.job import Job
from ci_bot.model.tree import Tree


def select_inputs(job: Job, tree: Tree) -> list[str]:
    """The files and submodules that the job sees, sorted.

    `sources` and `archives` are always among them: one that `inputs` hid would silently go unbuilt.
    """
    recipe = job.recipe
    kinds = (globs.with_contents(recipe.inputs), recipe.sources, recipe.archives)
    chosen = [paths for patterns in kinds for paths in (tree.select(patterns), _submodules_reached(patterns, tree))]
    hidden = {*_ignored(job.ignore, tree), job.matrix_file}
    paths = [path for path in globs.merged(*chosen) if path not in hidden]
    return globs.merged(paths, _git_settings(paths, tree), _checksum_lists(recipe.archives, tree))


def changed_inputs(jobs: Sequence[Job], before: Tree, after: Tree) -> list[str]:
    """The inputs of these jobs that were added, removed or edited."""
    one_per_target = {job.target: job for job in jobs}.values()
    inputs = {path for job in one_per_target for tree in (before, after) for path in select_inputs(job, tree)}
    return sorted(path for path in inputs if before.entries.get(path) != after.entries.get(path))


def _ignored(patterns: tuple[str, ...], tree: Tree) -> Sequence[str]:
    return tree.select(globs.with_contents(patterns))


def _submodules_reached(patterns: Sequence[str], tree: Tree) -> list[str]:
    """A submodule is one entry of the tree: a pattern for any file inside it takes it whole."""
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    reached = [path for path in tree.submodules if any(globs.reaches_into(pattern, path) for pattern in wanted)]
    return globs.select(["**", *(pattern for pattern in patterns if pattern.startswith("!"))], reached)


def _checksum_lists(archives: Sequence[str], tree: Tree) -> list[str]:
    """Archives are held to these, so a job that could not see them would pass a wrong checksum."""
    folders = {posixpath.dirname(path) for path in tree.select(archives)}
    lists = (posixpath.join(folder, name) for folder in folders for name in ("manifest.json", "checksums.txt"))
    return sorted(path for path in lists if path in tree.entries)


def _git_settings(inputs: list[str], tree: Tree) -> list[str]:
    """The files that decide what git writes for these inputs."""

    def has_input_under(folder: str) -> bool:
        position = bisect_left(inputs, folder)
        return position < len(inputs) and inputs[position].startswith(folder)

    settings = [path for path in tree.attribute_files if has_input_under(path.removesuffix(".gitattributes"))]
    if ".gitmodules" in tree.entries and not set(tree.submodules).isdisjoint(inputs):
        settings.append(".gitmodules")
    return sorted(settings)


def check_patterns(matrix: Matrix, tree: Tree) -> None:
    """Refuses `sources` and `archives` that would build or check less than they say."""
    ignored = set(_ignored(matrix.ignore, tree))
    for name, target in matrix.targets.items():
        for key in ("sources", "archives"):
            patterns: tuple[str, ...] = getattr(target, key)
            # The tree does not show what is inside a submodule; the runner finds out.
            unseen = bool(target.checkout.submodules and _submodules_reached(patterns, tree))
            for position, pattern in enumerate(patterns):
                if fault := _pattern_fault(pattern, tree, has_submodules=target.checkout.submodules):
                    raise matrix.error(name, (key, position), fault)
            matched = tree.select(patterns)
            if patterns and not matched and not unseen:
                raise matrix.error(name, key, "the ! patterns leave no file. Remove one.")
            for path in sorted(ignored.intersection(matched)):
                message = f"`ignore` hides {quoted(path)} from every job. Narrow `ignore`, or leave it out here with !."
                raise matrix.error(name, key, message)
        _check_units(matrix, name, tree)
        inputs = globs.with_contents(target.inputs)
        if (
            "inputs" in target.model_fields_set
            and inputs
            and (target.command or target.test)
            and not (tree.select(inputs) or _submodules_reached(inputs, tree))
        ):
            raise matrix.error(
                name, "inputs", "these match no file, so the job would never run again. Check their spelling."
            )


def _pattern_fault(pattern: str, tree: Tree, *, has_submodules: bool) -> str | None:
    if pattern.startswith("!") or tree.select([pattern]):
        return None
    if submodules := _submodules_reached([pattern], tree):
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
    if not target.checkout.submodules:
        for pattern in (pattern for pattern in target.instantiate if not sources_named_by(pattern, sources)):
            message = f"{quoted(pattern)} is none of the target's sources. Name one, such as {quoted(sources[0])}."
            raise matrix.error(name, ("instantiate", pattern), message)
