"""Decides what a repository's first matrix holds."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ci_bot.compile.toolkit import DEFAULT_RELEASE, find_toolkit
from ci_bot.errors import EnvironmentFault, counted, listed
from ci_bot.model.arch import Arch
from ci_bot.model.archlist import as_torch
from ci_bot.model.image import Problem
from ci_bot.model.job import MAX_JOBS_IN_A_STAGE
from ci_bot.onboarding import trial
from ci_bot.onboarding.arch_choice import DEFAULT_ARCHS, TRITON_ARCHS, ArchChoice, choose_archs
from ci_bot.onboarding.archives import find_archives
from ci_bot.onboarding.build_targets import build_targets, target_for_tests
from ci_bot.onboarding.builds import fixed_toolkit, steering
from ci_bot.onboarding.builds.choice import BuildChoice, choose_builds, find_builds
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.builds.screening import note_compile_errors
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.grouping import SourceGroup, group_sources, target_name_for
from ci_bot.onboarding.patterns import patterns_for
from ci_bot.onboarding.scope import InputScope
from ci_bot.onboarding.screening import try_sources
from ci_bot.onboarding.scripts.arch_lists import arch_lists
from ci_bot.onboarding.scripts.text import BuildScripts
from ci_bot.onboarding.sources import Source, needs_whole_toolkit, read_sources
from ci_bot.onboarding.target import DraftTarget, archs_setting, without_empty
from ci_bot.onboarding.triton import find_triton_kernels, triton_target, triton_tests, triton_warning

_log = logging.getLogger(__name__)

MAX_REASONS = 20
_RESERVED_NAMES = ("prebuilt", "triton", "tests")


@dataclass
class MatrixDraft:
    """The content of a repository's first matrix, before it is rendered as YAML."""

    arch_list: ArchChoice
    ignore: list[str]
    targets: list[DraftTarget] = field(default_factory=list)
    #: Each file that no target builds, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    #: For each build script whose own arch flags a target gets around, how it does.
    remedies: dict[str, str] = field(default_factory=dict)

    @property
    def archs(self) -> tuple[Arch, ...]:
        return self.arch_list.archs

    @property
    def builds_something(self) -> bool:
        return any(target.enabled for target in self.targets)

    def warn(self, message: str) -> None:
        self.warnings.append(Problem(message))


def draft_matrix(
    files: ProjectFiles, scripts: BuildScripts, say: Callable[[str], None], seconds: float = trial.TIME_LIMIT_SECONDS
) -> MatrixDraft:
    """Drafts the matrix. The trial compiles take at most `seconds`, and `say` tells the user that they start."""
    sources, flags, triton_kernels = read_sources(files), scripts.flags(), find_triton_kernels(files)
    found = find_builds(files, scripts)
    is_triton_project = len(triton_kernels) > len(sources) and all(build.folder for build in found)
    builds = BuildChoice(side=found) if is_triton_project else choose_builds(found)
    deadline = time.monotonic() + seconds
    if sum(bool(build.trials) for build in builds.main) > 1:
        say(f"Trying the sources of {counted(len(builds.main), 'build')}, for at most {seconds:g} s...")
        note_compile_errors(files, builds.main, seconds)
        seconds = max(0, round(deadline - time.monotonic()))
    can_build = steering.can_build if builds.main else _what_this_machine_builds()
    arch_list = choose_archs(
        arch_lists(scripts), builds, can_build, TRITON_ARCHS if is_triton_project else DEFAULT_ARCHS
    )
    scope = InputScope(files, scripts, builds.main)
    draft = MatrixDraft(arch_list, scope.ignore, warnings=list(arch_list.warnings))
    if is_triton_project:
        draft.targets.append(triton_target(enabled=True))

    own = build_targets(builds.main, draft.archs, files, scope)
    draft.targets += [target for target, _ in own]
    loose = _leave_out_what_is_not_loose(draft, files, sources, own, builds.side)
    _add_loose_sources(draft, files, loose, flags, scope, say, seconds)
    _add_archives(draft, files)
    if not draft.builds_something:
        _add_placeholder(draft, files, [source for source in loose if not source.doubt], flags, scope)
    for target, build in own:
        _warn_of_build(draft, target.name, build)
    if absent := files.absent_submodules:
        draft.warn(f"{listed(absent)}: not checked out. Run `git submodule update --init --recursive`.")

    if triton_kernels:
        draft.warnings.append(triton_warning(triton_kernels, files, enabled=is_triton_project))
        draft.targets += [] if is_triton_project else [triton_target(enabled=False)]
    tests = [triton_tests(files)] if is_triton_project else [target_for_tests(t.name, b, files) for t, b in own]
    draft.targets += [target for target in tests if target][:1]
    draft.targets.sort(key=lambda target: not target.enabled)
    _log.debug("The draft has %d targets, and leaves out %d files.", len(draft.targets), len(draft.left_out))
    return draft


def by_reason(left_out: dict[str, str]) -> list[str]:
    """Returns a line for each reason why files were left out, which names those files."""
    paths = defaultdict(list)
    for path, reason in left_out.items():
        paths[reason].append(path)
    # A compile error in the only file that it concerns starts with that file's name already.
    lines = [
        reason if len(names) == 1 and reason.startswith(f"{names[0]}:") else f"{listed(names, 4)}: {reason}"
        for reason, names in paths.items()
    ]
    more = [f"and files for {len(lines) - MAX_REASONS} more reasons"] if len(lines) > MAX_REASONS else []
    return lines[:MAX_REASONS] + more


def _what_this_machine_builds() -> Callable[[Arch], bool]:
    try:
        return find_toolkit(os.environ).abilities("nvcc").builds
    except EnvironmentFault:
        return steering.can_build


def _leave_out_what_is_not_loose(
    draft: MatrixDraft,
    files: ProjectFiles,
    sources: Sequence[Source],
    own: Sequence[tuple[DraftTarget, ProjectBuild]],
    side: Sequence[ProjectBuild],
) -> list[Source]:
    """Returns the *loose* sources, which no build has. Notes the reason for each other one that no target builds."""
    for path in files.paths:
        if path.endswith(".cu") and files.is_vendored(path):
            where = "a submodule" if files.is_in_submodule(path) else "a folder for other projects' code"
            draft.left_out[path] = f"it is in {where}, so it is built only if the project's own build uses it"
    built = {path for target, build in own if target.enabled for path in build.sources}
    built.update(part for source in sources if source.path in built for part in source.parts)
    if draft.builds_something:
        for target, build in own:
            reason = f"the target {target.name} builds it, and is commented out"
            draft.left_out |= dict.fromkeys(sorted(build.sources - built), reason)
        for build in side:
            reason = f"it belongs to {build.entry}, a build that the matrix does not run"
            draft.left_out = dict.fromkeys(sorted(build.sources - built), reason) | draft.left_out
    return [source for source in sources if source.path not in built and source.path not in draft.left_out]


def _add_loose_sources(
    draft: MatrixDraft,
    files: ProjectFiles,
    sources: Sequence[Source],
    flags: Sequence[str],
    scope: InputScope,
    say: Callable[[str], None],
    seconds: float,
) -> None:
    """Beside a build of the project's own, a source gets a target only if its trial compiles have all been run."""
    if not sources:
        return
    say(f"Trying {counted(len(sources), '.cu file')} for {as_torch(draft.archs)}, for at most {seconds:g} s...")
    tried = try_sources(files, sources, draft.archs, flags, seconds)
    if tried.warning and not draft.builds_something:
        draft.warn(tried.warning)
    reasons = {
        source.path: tried.why_left_out(source, files, must_be_tried=draft.builds_something) for source in sources
    }
    included = {part for source in sources if not reasons[source.path] for part in source.parts}
    draft.left_out |= {path: reason for path, reason in reasons.items() if reason and path not in included}
    usable = [(source, tried.archs_for(source)) for source in sources if not reasons[source.path]]
    _add_sources(draft, files, group_sources(usable, files), flags, scope)


def _add_sources(
    draft: MatrixDraft, files: ProjectFiles, groups: Sequence[SourceGroup], flags: Sequence[str], scope: InputScope
) -> None:
    everything = [path for path in files.paths if path.endswith(".cu")]
    # Of the jobs that GitHub allows, some are kept free for the project's own builds and for its archives.
    room = max(0, MAX_JOBS_IN_A_STAGE - 2 - len(draft.targets) * len(draft.archs))
    one_job_per_target = sum(len(group.archs) for group in groups) > room
    for group in groups[room:]:
        draft.left_out.update({source.path: "GitHub allows no more jobs" for source in group.sources})
    first = "The bot compiles these to cubins, and checks each from its bytes."
    if draft.builds_something:
        first = "No build above has these. The bot compiles them to cubins."
    for number, group in enumerate(groups[:room]):
        about = "These need another header of the same name than the sources above." if number else first
        headers = (header for source in group.sources for header in source.outside)
        settings: dict[str, object] = {
            "sources": patterns_for([source.path for source in group.sources], everything, ".cu"),
            "include": group.include,
            "flags": list(flags),
            "toolkit": DEFAULT_RELEASE if any(map(needs_whole_toolkit, headers)) else None,
            "libs": sorted({lib for source in group.sources for lib in source.libs}),
            "inputs": scope.for_sources(),
        }
        if any(source.uses_submodule for source in group.sources):
            settings["checkout"] = {"submodules": True}
        if group.archs != draft.archs:
            about = "These do not compile for the other architectures."
            settings["archs"] = archs_setting(group.archs, draft.archs)
        if one_job_per_target:
            settings["per_arch"] = False
        name = target_name_for(group, {*_RESERVED_NAMES, *(target.name for target in draft.targets)})
        draft.targets.append(DraftTarget(name, about, without_empty(settings)))


def _warn_of_build(draft: MatrixDraft, name: str, build: ProjectBuild) -> None:
    if build.obstacle and not any(target.name == name and target.enabled for target in draft.targets):
        message = f"{build.obstacle.message} The target {name} is commented out."
        draft.warnings += [replace(build.obstacle, message=message), *build.warnings]
        return
    draft.warnings += filter(None, [build.obstacle, *build.warnings])
    if build.remedy:
        draft.remedies |= dict.fromkeys(build.scripts, build.remedy)
    if any("apt-get" in line for line in build.setup):
        draft.warn(
            f"the `setup` of the target {name} installs system packages where they are missing, with `sudo apt-get`. "
            "`ci-bot local` does that on this machine too, without asking. Read those lines before you run it."
        )
    if fixed_toolkit.LINK_LINE in build.setup:
        draft.warn(
            f"the target {name} calls nvcc in /usr/local/cuda. Except on a hosted runner, that is the machine's own "
            "CUDA, whatever `toolkit` says. Have the build take the folder from CUDA_HOME."
        )
    if not build.outputs:
        draft.warn(
            f"{build.entry} does not tell which files it builds, so the target {name} checks no GPU code yet. "
            "Its first run names them, as a line of `outputs` to paste."
        )


def _add_archives(draft: MatrixDraft, files: ProjectFiles) -> None:
    if not (found := find_archives(files)):
        return
    settings: dict[str, object] = {"archives": found.patterns, "per_arch": False}
    if found.archs and draft.builds_something:
        settings["archs"] = as_torch(found.archs)
    elif found.archs:
        draft.arch_list.archs, draft.arch_list.origin = found.archs, "From the archives."
    if found.in_lfs:
        settings["checkout"] = {"lfs": True}
    draft.targets.append(
        DraftTarget("prebuilt", "Archives kept in the repository, checked from their bytes.", settings)
    )
    draft.warnings += found.problems[:3]


def _add_placeholder(
    draft: MatrixDraft, files: ProjectFiles, sources: Sequence[Source], flags: Sequence[str], scope: InputScope
) -> None:
    """Adds or switches on a target that will fail, for a project in which nothing builds.

    A matrix that required nothing would let the gate pass without checking anything.
    """
    if draft.targets:
        draft.warn("nothing here builds on a hosted runner yet, so the matrix will fail there. Mend the cause below.")
        draft.targets[0] = replace(draft.targets[0], enabled=True)
        return
    draft.warn("nothing here builds yet, so the matrix will fail. Mend the cause, or edit its `sources`.")
    draft.warnings += map(Problem, by_reason({source.path: draft.left_out.pop(source.path) for source in sources}))
    _add_sources(draft, files, group_sources([(source, draft.archs) for source in sources], files), flags, scope)
    if not draft.targets:
        draft.targets.append(DraftTarget("kernels", "Name the files that hold kernels.", {"sources": ["**/*.cu"]}))
