"""Chooses the first matrix's arch list, and says where it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ci_bot.model.arch import Arch
from ci_bot.model.archlist import as_torch, parse_arch_list
from ci_bot.model.image import Problem
from ci_bot.onboarding.builds.choice import BuildChoice
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.files import is_beside_the_product
from ci_bot.onboarding.scripts.arch_lists import ArchListInScript
from ci_bot.onboarding.scripts.arch_words import code_of_archs

DEFAULT_ARCHS = parse_arch_list("8.0;9.0a;12.0+PTX")
#: Triton always builds for the suffix `a` where there is one, and its cubins come without PTX.
TRITON_ARCHS = parse_arch_list("8.0;9.0a;10.0a")
_MAX_OTHERS = 6


@dataclass
class ArchChoice:
    """The matrix's arch list, with what the user needs in order to judge it."""

    archs: tuple[Arch, ...] = DEFAULT_ARCHS
    #: A sentence that says where the list came from.
    origin: str = "This list is a default: name the GPUs that you support."
    #: The other lists that were seen, each with its place.
    others: list[str] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def choose_archs(
    lists: Sequence[ArchListInScript], builds: BuildChoice, can_build: Callable[[Arch], bool], default: tuple[Arch, ...]
) -> ArchChoice:
    """Takes the best of `lists`, unless the main builds have architectures of their own, which the jobs then check."""
    choice = ArchChoice(tuple(filter(can_build, default)))
    working = [build for build in builds.main if not build.obstacle]
    sides = tuple(f"{build.folder}/" for build in builds.side if not _holds_any(build, builds.main))
    usable = [each for each in lists if not each.path.startswith(sides) and any(map(can_build, each.archs))]
    # Of lists that are given in the same way, the one that the main build itself reads is the best.
    main_scripts = {path for build in builds.main for path in build.scripts}
    usable.sort(key=lambda each: (is_beside_the_product(each.path), each.kind, each.path not in main_scripts))
    chosen = next(iter(usable), None)
    own = [archs_of(build, is_alone=len(working) == 1) for build in working]
    if chosen:
        choice.archs, choice.origin = tuple(filter(can_build, chosen.archs)), f"From {chosen.path}:{chosen.line}."
    elif not all(build.takes_suffix for build in working):
        choice.archs = tuple(replace(arch, suffix="") for arch in choice.archs)
    habits = {build.makes_ptx for build in working}
    if False in habits or habits == {True}:
        choice.archs = tuple(replace(arch, ptx=False not in habits) for arch in choice.archs)
    if any(own):
        choice.archs = code_of_archs(arch for archs in own for arch in archs or choice.archs).archs
        chosen = next((each for each in usable if each.path in working[0].scripts), None)
        place = f"{chosen.path}:{chosen.line}" if chosen else working[0].entry
        choice.origin = (
            f"From {place}." if len(working) == 1 else f"From the {len(working)} builds that the matrix runs."
        )
        chosen = chosen if len(working) == 1 else None
    others = [f"{as_torch(each.archs)} in {each.path}:{each.line}" for each in lists if each is not chosen]
    choice.others = others[:_MAX_OTHERS] + [f"{len(others) - _MAX_OTHERS} more lists"] * (len(others) > _MAX_OTHERS)
    if (judged := chosen or next(iter(lists), None)) and (old := [a for a in judged.archs if not can_build(a)]):
        message = f"the toolkit cannot build {as_torch(old)}, so the matrix goes without. Another toolkit may."
        choice.warnings.append(Problem(message, judged.path, judged.line))
    return choice


def archs_of(build: ProjectBuild, *, is_alone: bool) -> tuple[Arch, ...]:
    """Returns the architectures that a build's target is tied to, or none if it takes the whole list.

    One of many makefiles is mostly written for one GPU, so it keeps its own even if it could be given another.
    """
    return build.fixed_archs or (() if is_alone else build.own_archs)


def _holds_any(side: ProjectBuild, main: Sequence[ProjectBuild]) -> bool:
    return any(build.entry.startswith(f"{side.folder}/") for build in main)
