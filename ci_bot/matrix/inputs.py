"""Selects a job's inputs: the files of a commit that the job sees."""

import posixpath
from collections.abc import Collection, Sequence

from ci_bot import globs
from ci_bot.model.job import Job
from ci_bot.model.recipe import Recipe
from ci_bot.model.tree import Tree


def select_inputs(job: Job, tree: Tree) -> list[str]:
    """The files and submodules that the job sees, sorted."""
    return visible_paths(job.recipe, tree, hidden={*ignored_files(job.ignore, tree), job.matrix_file})


def visible_paths(recipe: Recipe, tree: Tree, *, hidden: Collection[str]) -> list[str]:
    """The paths that a job with this recipe sees, apart from the `hidden` ones.

    Files that `sources` and `archives` name are always included. If `inputs` could hide one, it would go unbuilt and
    nobody would be told.
    """
    kinds = (globs.with_contents(recipe.inputs), recipe.sources, recipe.archives)
    paths = [
        path for path in globs.merged(*(matching_paths(patterns, tree) for patterns in kinds)) if path not in hidden
    ]
    return globs.merged(paths, _git_settings(paths, tree), _checksum_lists(recipe.archives, tree))


def matching_paths(patterns: Sequence[str], tree: Tree) -> list[str]:
    """The files and submodules that the patterns name.

    The tree does not list the files inside a submodule, so a pattern that could match one of them names the whole
    submodule.
    """
    return globs.merged(tree.select(patterns), folders_reached(patterns, tree.submodules))


def matches_nothing(pattern: str, recipe: Recipe, tree: Tree) -> bool:
    """Whether a pattern of `inputs` matches nothing.

    A pattern that starts with a star, such as `**/x`, could match a file in any submodule. That counts as a match only
    if the job checks submodules out.
    """
    patterns = globs.with_contents([pattern])
    may_mean_a_submodule = recipe.checkout.submodules or not pattern.startswith("*")
    return not (matching_paths(patterns, tree) if may_mean_a_submodule else tree.select(patterns))


def changed_inputs(jobs: Sequence[Job], before: Tree, after: Tree) -> dict[str, tuple[str, ...]]:
    """By job id, the inputs that were added, removed or edited between the two trees."""
    # The jobs of a target mostly have the same patterns, and matching those against a large tree is slow.
    by_patterns: dict[object, tuple[str, ...]] = {}
    changed = {}
    for job in jobs:
        patterns = (job.recipe.inputs, job.recipe.sources, job.recipe.archives)
        if patterns not in by_patterns:
            inputs = sorted({*select_inputs(job, before), *select_inputs(job, after)})
            by_patterns[patterns] = tuple(
                path for path in inputs if before.entries.get(path) != after.entries.get(path)
            )
        changed[job.id] = by_patterns[patterns]
    return changed


def ignored_files(patterns: Sequence[str], tree: Tree) -> Sequence[str]:
    """The paths that the matrix's `ignore` patterns hide from every job."""
    return tree.select(globs.with_contents(patterns))


def folders_reached(patterns: Sequence[str], folders: Sequence[str]) -> list[str]:
    """Those of `folders` that could hold a file which the patterns match.

    `folders` are the sorted paths of submodules or of links to folders, whose files the tree does not list.
    """
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    reached = [path for path in folders if any(globs.reaches_into(pattern, path) for pattern in wanted)]
    return globs.select(["**", *(pattern for pattern in patterns if pattern.startswith("!"))], reached)


def _checksum_lists(archives: Sequence[str], tree: Tree) -> list[str]:
    """The manifests and checksum files that lie beside the archives.

    The job checks the archives against them. If it could not see them, it would pass an archive with a wrong checksum.
    """
    folders = {posixpath.dirname(path) for path in tree.select(archives)}
    lists = (posixpath.join(folder, name) for folder in folders for name in ("manifest.json", "checksums.txt"))
    return sorted(path for path in lists if path in tree.entries)


def _git_settings(inputs: list[str], tree: Tree) -> list[str]:
    """The `.gitattributes` and `.gitmodules` files that affect how git checks out these inputs."""
    folders = {path: path.removesuffix(".gitattributes") for path in tree.attribute_files}
    settings = [path for path, folder in folders.items() if globs.any_starts_with(folder, inputs)]
    if ".gitmodules" in tree.entries and not set(tree.submodules).isdisjoint(inputs):
        settings.append(".gitmodules")
    return sorted(settings)
