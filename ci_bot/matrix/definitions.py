"""Expands targets over an arch list and their axes. This needs the matrix alone: no policy, and no tree."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ci_bot.errors import listed, quoted, suggestion
from ci_bot.matrix.schema import Matrix, Target
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.job import MAX_JOBS_IN_A_STAGE
from ci_bot.model.recipe import Recipe
from ci_bot.model.required import MatrixChanges

_AXIS = re.compile(r"\$\{(\w+)\}")
# The name reaches `docker create` on the runner, where a space or a leading dash would be an option.
_IMAGE = re.compile(
    r"[a-z0-9][a-z0-9._/-]*(:[0-9]+/[a-z0-9._/-]+)?(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?", re.ASCII
)


@dataclass(frozen=True)
class JobDefinition:
    """A job as the matrix defines it, before it has a runner."""

    id: str
    target: str
    archs: tuple[Arch, ...]
    per_arch: bool
    axes: dict[str, str]
    recipe: Recipe
    runner: str | None
    builds_without_gpu: bool
    #: The matrix's own. It can hide a test from the job, so a change to it redefines the job.
    ignore: tuple[str, ...]
    needs: str | None = None


def required_definitions(matrix: Matrix) -> list[JobDefinition]:
    return _expand(matrix, matrix.archs)


def tier_definitions(matrix: Matrix, tier: str) -> list[JobDefinition]:
    """A tier's cells. One that differs from the required cell of its id gets the tier's name as a suffix."""
    required = {cell.id: cell for cell in required_definitions(matrix)}
    renamed: dict[str | None, str] = {}
    cells = _expand(matrix, matrix.tiers[tier])
    result = {}
    for cell in sorted(cells, key=lambda cell: cell.needs is not None):
        own = replace(cell, needs=renamed.get(cell.needs, cell.needs))
        if required.get(own.id, own) != own:
            renamed[own.id] = f"{own.id}-{tier}"
        result[cell.id] = replace(own, id=renamed.get(own.id, own.id))
    _check_unique(matrix, [*required.values(), *(cell for cell in result.values() if cell != required.get(cell.id))])
    return [result[cell.id] for cell in cells]


def changes(before: Sequence[JobDefinition], after: Sequence[JobDefinition]) -> MatrixChanges:
    old, new = ({cell.id: cell for cell in cells} for cells in (before, after))
    return MatrixChanges(
        added=tuple(name for name in new if name not in old),
        dropped=tuple(part for cell in before for part in _dropped(cell, new.get(cell.id))),
        redefined=tuple(name for name in new if name in old and _definition(old[name]) != _definition(new[name])),
    )


def _dropped(before: JobDefinition, after: JobDefinition | None) -> list[str]:
    """Under `per_arch: false` one job stands for each of its architectures, and any of those can be dropped."""
    if after is None:
        return [before.id]
    kept = {arch.sm for arch in after.archs}
    return [f"{before.id} ({arch.sm})" for arch in before.archs if arch.sm not in kept]


def _definition(cell: JobDefinition) -> object:
    # Dumped, so that writing out a default is no change.
    return {**vars(cell), "recipe": cell.recipe.model_dump()}


def _expand(matrix: Matrix, archs: tuple[Arch, ...]) -> list[JobDefinition]:
    groups = {name: _arch_groups(target, archs) for name, target in matrix.targets.items()}
    _check_size(matrix, groups)
    cells = [
        _cell(matrix, name, group, dict(zip(target.axes, values, strict=True)))
        for name, target in matrix.targets.items()
        for group in groups[name]
        for values in itertools.product(*target.axes.values())
    ]
    if not cells:
        raise matrix.places.error(
            ("targets",), f"no target's `archs` admits any of {listed(map(str, archs))}. Widen one."
        )
    _check_unique(matrix, cells)
    return [replace(cell, needs=_needed(matrix, cell, cells)) for cell in cells]


def _arch_groups(target: Target, archs: tuple[Arch, ...]) -> list[tuple[Arch, ...]]:
    own = target.archs_among(archs)
    return [(arch,) for arch in own] if target.per_arch or not own else [own]


def _check_size(matrix: Matrix, groups: dict[str, list[tuple[Arch, ...]]]) -> None:
    for is_test_stage in (False, True):
        counts = {
            name: len(groups[name]) * math.prod(map(len, target.axes.values()))
            for name, target in matrix.targets.items()
            if bool(target.needs) == is_test_stage
        }
        if sum(counts.values()) > MAX_JOBS_IN_A_STAGE:
            raise matrix.error(
                max(counts, key=counts.__getitem__),
                (),
                f"the matrix has {sum(counts.values())} jobs in one stage, and GitHub allows {MAX_JOBS_IN_A_STAGE}. "
                "To have fewer, set `per_arch: false`, narrow `archs` or `axes`, or merge targets.",
            )


def _check_unique(matrix: Matrix, cells: Sequence[JobDefinition]) -> None:
    seen: dict[str, JobDefinition] = {}
    for cell in cells:
        if (first := seen.setdefault(cell.id, cell)) is not cell:
            message = f"{quoted(cell.id)} is also the id of a job of {first.target}. Rename a target or an axis value."
            raise matrix.error(cell.target, (), message)


def _cell(matrix: Matrix, name: str, archs: tuple[Arch, ...], axes: dict[str, str]) -> JobDefinition:
    target = matrix.targets[name]

    def filled(text: str) -> str:
        return _AXIS.sub(lambda match: axes.get(match[1], match[0]), text)

    for key in ("container", "runner"):
        for axis in _AXIS.findall(filled(getattr(target, key) or "")):
            raise matrix.error(name, key, f"there is no axis {quoted(axis)}. {suggestion(axis, axes)}")
    container = target.container and filled(target.container)
    if container and not (len(container) < 400 and _IMAGE.fullmatch(container)):
        raise matrix.error(
            name, "container", f"{quoted(container)} is not an image. Write NAME:TAG or NAME@sha256:DIGEST."
        )
    keys = {key: getattr(target, key) for key in Recipe.model_fields}
    keys.update(container=container, env={variable: filled(value) for variable, value in target.env.items()})
    return JobDefinition(
        id="-".join([name, *([archs[0].sm] if target.per_arch else []), *axes.values()]),
        target=name,
        archs=archs,
        per_arch=target.per_arch,
        axes=axes,
        recipe=Recipe.model_construct(**keys),
        runner=target.runner and filled(target.runner),
        builds_without_gpu=target.if_no_gpu == "build",
        ignore=matrix.ignore,
    )


def _needed(matrix: Matrix, cell: JobDefinition, cells: Sequence[JobDefinition]) -> str | None:
    wanted = matrix.targets[cell.target].needs
    if wanted is None:
        return None
    builds = [other for other in cells if other.target == wanted]
    matching = [build.id for build in builds if _serves(build, cell)]
    if len(matching) == 1:
        return matching[0]
    if matching:
        message = f"{cell.id} could take the outputs of {listed(matching)}. Give {cell.target} the axes of {wanted}."
    else:
        message = (
            f"no job of {wanted} matches {cell.id}; it has {listed(build.id for build in builds) or 'none'}. "
            "Give both targets the same `archs` and axis values."
        )
    raise matrix.error(cell.target, "needs", message)


def _serves(build: JobDefinition, test: JobDefinition) -> bool:
    if any(test.axes.get(axis, value) != value for axis, value in build.axes.items()):
        return False
    if build.per_arch:
        return [arch.sm for arch in test.archs] == [build.archs[0].sm]
    return all(any(runs_on(built, arch) for built in build.archs) for arch in test.archs)
