"""Expands the matrix's targets into job definitions. This needs only the matrix: neither the policy nor any files.

An axis is a variable with several values, such as `CUDA: [cu128, cu130]`. A target with that axis and two architectures
gives four jobs, with ids such as `tests-sm_90a-cu130`.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ci_bot.errors import listed, quoted, suggestion
from ci_bot.matrix.schema import REQUIRED, Matrix, Target
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.archlist import within_range
from ci_bot.model.job import MAX_JOBS_IN_A_STAGE
from ci_bot.model.recipe import Recipe
from ci_bot.model.required import MatrixChanges
from ci_bot.model.shards import shard_ids

_RELEASE = re.compile(r"[1-9][0-9]?\.(0|[1-9][0-9]?)")
_AXIS = re.compile(r"\$\{(\w+)\}")
# A container image's name. It is passed to `docker create` on the runner, where a space or a leading dash would start
# an option.
_IMAGE = re.compile(
    r"[a-z0-9][a-z0-9._/-]*(:[0-9]+/[a-z0-9._/-]+)?(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?", re.ASCII
)


@dataclass(frozen=True)
class JobDefinition:
    """A job as the matrix asks for it, before it has a runner.

    This is the first of a job's three shapes. `Job` is what a runner is handed, and `JobResult` is what came of it.
    """

    id: str
    target: str
    archs: tuple[Arch, ...]
    per_arch: bool
    axes: dict[str, str]
    recipe: Recipe
    #: The name of the runner that the target asks for, or None to let the bot choose.
    runner: str | None
    #: True under `if_no_gpu: build`: if no runner has the GPU, the job builds and leaves out its test.
    builds_without_gpu: bool
    #: The matrix's `ignore` patterns. They can hide a test from the job, so a change to them redefines the job.
    ignore: tuple[str, ...]
    #: The id of the job whose outputs this one tests.
    needs: str | None = None
    #: How many jobs share the tests. They have one definition, so that a change to their number drops no job.
    shards: int = 1
    is_advisory: bool = False

    @property
    def names(self) -> list[str]:
        """Every id that a job of this definition can have: its own, and those of its shards."""
        return list(dict.fromkeys([self.id, *shard_ids(self.id, self.shards)]))


def required_definitions(matrix: Matrix) -> list[JobDefinition]:
    """The jobs of every pull request, advisory ones included: those of the matrix's TORCH_CUDA_ARCH_LIST."""
    return _expand(matrix, REQUIRED)


def tier_definitions(matrix: Matrix, tier: str) -> list[JobDefinition]:
    """The jobs of a tier.

    A tier's job can have the same id as a required job and yet differ from it, for example by adding PTX. Such a job
    gets the tier's name added to its id, as in `gemm-sm_90-nightly`, and so does a job that needs it.
    """
    required = {definition.id: definition for definition in required_definitions(matrix)}
    renamed: dict[str | None, str] = {}
    definitions = _expand(matrix, tier)
    result = {}
    # Jobs without `needs` come first, so that a job that needs one of them finds it already renamed.
    for definition in sorted(definitions, key=lambda definition: definition.needs is not None):
        own = replace(definition, needs=renamed.get(definition.needs, definition.needs))
        if required.get(own.id, own) != own:
            renamed[own.id] = f"{own.id}-{tier}"
        result[definition.id] = replace(own, id=renamed.get(own.id, own.id))
    not_required = [definition for definition in result.values() if definition != required.get(definition.id)]
    _check_unique(matrix, [*required.values(), *not_required])
    return [result[definition.id] for definition in definitions]


def changes(before: Sequence[JobDefinition], after: Sequence[JobDefinition]) -> MatrixChanges:
    """Which jobs a change to the matrix adds, drops or redefines."""
    old, new = ({definition.id: definition for definition in definitions} for definitions in (before, after))
    return MatrixChanges(
        added=tuple(name for name in new if name not in old),
        dropped=tuple(part for definition in before for part in _dropped(definition, new.get(definition.id))),
        redefined=tuple(name for name in new if name in old and _comparable(old[name]) != _comparable(new[name])),
    )


def _dropped(before: JobDefinition, after: JobDefinition | None) -> list[str]:
    """What the gate has lost of a job: the whole job, or some of its architectures.

    Under `per_arch: false` one job builds several architectures, so it can keep its id and still drop one.
    """
    if before.is_advisory:
        return []
    if after is None:
        return [before.id]
    if after.is_advisory:
        return [f"{before.id} (now advisory)"]
    kept = {arch.sm for arch in after.archs}
    return [f"{before.id} ({arch.sm})" for arch in before.archs if arch.sm not in kept]


def _comparable(definition: JobDefinition) -> object:
    # The recipe is compared by its values alone, so that writing out a key's default value does not count as a change.
    return {**vars(definition), "recipe": definition.recipe.model_dump()}


def _expand(matrix: Matrix, tier: str) -> list[JobDefinition]:
    if not any(target.is_in(tier) for target in matrix.targets.values()):
        where = "a pull request" if tier == REQUIRED else f"the tier {quoted(tier)}"
        message = f"each target's `tiers` leaves it out of {where}, which then has no job. Add {quoted(tier)} to one."
        raise matrix.places.error(("targets",), message)
    archs = matrix.arch_lists[tier]
    groups = {
        name: _arch_groups(target, archs) if target.is_in(tier) else [] for name, target in matrix.targets.items()
    }
    _check_size(matrix, groups)
    definitions = [
        _define_job(matrix, name, group, dict(zip(target.axes, values, strict=True)))
        for name, target in matrix.targets.items()
        for group in groups[name]
        for values in itertools.product(*target.axes.values())
    ]
    if not definitions:
        raise matrix.places.error(
            ("targets",), f"no target's `archs` admits any of {listed(map(str, archs))}. Widen one."
        )
    _check_unique(matrix, definitions)
    return [replace(definition, needs=_needed_job_id(matrix, definition, definitions)) for definition in definitions]


def _arch_groups(target: Target, archs: tuple[Arch, ...]) -> list[tuple[Arch, ...]]:
    """The architectures of each of the target's jobs: one each, or all together under `per_arch: false`."""
    own = target.archs_among(archs)
    return [(arch,) for arch in own] if target.per_arch or not own else [own]


def _check_size(matrix: Matrix, groups: dict[str, list[tuple[Arch, ...]]]) -> None:
    """Refuses a matrix with more jobs than GitHub allows in a stage. Jobs with `needs` are a stage of their own."""
    for is_test_stage in (False, True):
        counts = {
            name: len(groups[name]) * target.shards * math.prod(map(len, target.axes.values()))
            for name, target in matrix.targets.items()
            if bool(target.needs) == is_test_stage
        }
        if sum(counts.values()) > MAX_JOBS_IN_A_STAGE:
            raise matrix.error(
                max(counts, key=counts.__getitem__),
                (),
                f"the matrix has {sum(counts.values())} jobs in one stage, and GitHub allows {MAX_JOBS_IN_A_STAGE}. "
                "To have fewer, set `per_arch: false`, narrow `archs` or `axes`, lower `shards`, or merge targets.",
            )


def _check_unique(matrix: Matrix, definitions: Sequence[JobDefinition]) -> None:
    seen: dict[str, JobDefinition] = {}
    for definition in definitions:
        for name in definition.names:
            if (first := seen.setdefault(name, definition)) is not definition:
                message = f"{quoted(name)} is also the id of a job of {first.target}. Rename a target or an axis value."
                raise matrix.error(definition.target, (), message)


def _define_job(matrix: Matrix, name: str, archs: tuple[Arch, ...], axes: dict[str, str]) -> JobDefinition:
    target = matrix.targets[name]

    def fill_axes(text: str) -> str:
        return _AXIS.sub(lambda match: axes.get(match[1], match[0]), text)

    for key in ("container", "runner", "toolkit"):
        if unfilled := _AXIS.search(fill_axes(getattr(target, key) or "")):
            axis = unfilled[1]
            raise matrix.error(name, key, f"there is no axis {quoted(axis)}. {suggestion(axis, axes)}")
    container = target.container and fill_axes(target.container)
    if container and not (len(container) < 400 and _IMAGE.fullmatch(container)):
        raise matrix.error(
            name, "container", f"{quoted(container)} is not an image. Write NAME:TAG or NAME@sha256:DIGEST."
        )
    toolkit = target.toolkit and fill_axes(target.toolkit)
    if toolkit is not None and not _RELEASE.fullmatch(toolkit):
        raise matrix.error(
            name, "toolkit", f'{quoted(toolkit)} is not a CUDA release. Write two numbers, such as "13.0".'
        )
    # A job keeps only its own ranges, so that an edit to another architecture's flags leaves its fingerprint alone.
    arch_flags = {bounds: flags for bounds, flags in target.arch_flags.items() if within_range(bounds, archs)}
    keys = {key: getattr(target, key) for key in Recipe.model_fields}
    keys.update(container=container, env={variable: fill_axes(value) for variable, value in target.env.items()})
    keys.update(toolkit=toolkit, arch_flags=arch_flags)
    return JobDefinition(
        id="-".join([name, *([archs[0].sm] if target.per_arch else []), *axes.values()]),
        target=name,
        archs=archs,
        per_arch=target.per_arch,
        axes=axes,
        recipe=Recipe.model_construct(**keys),
        runner=target.runner and fill_axes(target.runner),
        builds_without_gpu=target.if_no_gpu == "build",
        ignore=matrix.ignore,
        shards=target.shards,
        is_advisory=not target.required,
    )


def _needed_job_id(matrix: Matrix, definition: JobDefinition, definitions: Sequence[JobDefinition]) -> str | None:
    """The id of the job whose outputs this job tests, or None if its target has no `needs`."""
    wanted = matrix.targets[definition.target].needs
    if wanted is None:
        return None
    builds = [other for other in definitions if other.target == wanted]
    matching = [build.id for build in builds if _builds_for(build, definition)]
    if len(matching) == 1:
        return matching[0]
    if matching:
        message = (
            f"{definition.id} could take the outputs of {listed(matching)}. "
            f"Give {definition.target} the axes of {wanted}."
        )
    else:
        message = (
            f"no job of {wanted} matches {definition.id}; it has {listed(build.id for build in builds) or 'none'}. "
            "Give both targets the same `archs` and axis values."
        )
    raise matrix.error(definition.target, "needs", message)


def _builds_for(build: JobDefinition, test: JobDefinition) -> bool:
    """Whether `build` makes code for the architectures of `test`, with the same values on the axes that they share."""
    if any(test.axes.get(axis, value) != value for axis, value in build.axes.items()):
        return False
    if build.per_arch:
        return [arch.sm for arch in test.archs] == [build.archs[0].sm]
    return all(any(runs_on(built, arch) for built in build.archs) for arch in test.archs)
