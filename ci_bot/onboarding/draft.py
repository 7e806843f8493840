"""Decides what a repository's first matrix holds."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ci_bot.compile.toolkit import CompilerAbilities, find_toolkit
from ci_bot.errors import EnvironmentFault, counted, listed
from ci_bot.matrix.schema import MATRIX_FILE
from ci_bot.model.arch import TOOLKIT_ARCHS, Arch
from ci_bot.model.archlist import as_torch, parse_arch_list
from ci_bot.model.image import Problem
from ci_bot.model.job import MAX_JOBS_IN_A_STAGE
from ci_bot.onboarding import trial
from ci_bot.onboarding.archives import find_archives
from ci_bot.onboarding.builds import BuildScripts
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.grouping import SourceGroup, group_sources, target_name_for
from ci_bot.onboarding.patterns import patterns_for
from ci_bot.onboarding.screening import try_sources
from ci_bot.onboarding.sources import Source, components_of, read_sources

_log = logging.getLogger(__name__)

DEFAULT_ARCHS = parse_arch_list("8.0;9.0a;12.0+PTX")
MAX_REASONS = 20
#: What the toolkit of the `[cuda]` extra can build. The action installs that toolkit on a runner that has none.
_BUNDLED = CompilerAbilities((13, 0), TOOLKIT_ARCHS["13.0"])


@dataclass(frozen=True)
class DraftTarget:
    """One target of the first matrix."""

    name: str
    #: The comment that is written above the target.
    about: str
    settings: dict[str, object]
    #: If this is false, the target is written as a comment, for the user to switch on.
    enabled: bool = True


@dataclass
class MatrixDraft:
    """The content of a repository's first matrix, before it is rendered as YAML."""

    archs: tuple[Arch, ...] = DEFAULT_ARCHS
    #: The comment that says where the arch list came from.
    archs_origin: str = "Name the GPUs that you support."
    targets: list[DraftTarget] = field(default_factory=list)
    #: Each file that no target builds, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)

    def warn(self, message: str) -> None:
        self.warnings.append(Problem(message))


def draft_matrix(
    files: ProjectFiles, scripts: BuildScripts, say: Callable[[str], None], seconds: float = trial.TIME_LIMIT_SECONDS
) -> MatrixDraft:
    """Drafts the matrix. The trial compiles take at most `seconds`, and `say` tells the user that they start."""
    draft = MatrixDraft()
    _choose_archs(draft, scripts)
    for path in files.paths:
        if path.endswith(".cu") and files.is_vendored(path):
            draft.left_out[path] = "it looks like another project's code"
    sources, flags = read_sources(files), scripts.flags()
    if sources:
        say(f"Trying {counted(len(sources), '.cu file')} for {as_torch(draft.archs)}, for at most {seconds:g} s...")
    tried = try_sources(files, sources, draft.archs, flags, seconds)
    if tried.warning:
        draft.warn(tried.warning)
    draft.left_out |= {source.path: reason for source in sources if (reason := tried.why_left_out(source))}
    usable = [(source, tried.archs_for(source)) for source in sources if source.path not in draft.left_out]
    _add_sources(draft, files, group_sources(usable, files), flags)
    _add_own_build(draft, files, scripts)
    _add_archives(draft, files)
    promising = [source for source in sources if not source.doubt]
    if not draft.targets:
        _add_placeholder(draft, files, promising, flags)
    _warn_of_components(draft, promising, tried.missing_headers)
    _log.debug("The draft has %d targets, and leaves out %d files.", len(draft.targets), len(draft.left_out))
    return draft


def by_reason(left_out: dict[str, str]) -> list[str]:
    """Returns a line for each reason why files were left out, which names those files."""
    paths = defaultdict(list)
    for path, reason in left_out.items():
        paths[reason].append(path)
    lines = [f"{listed(names, 4)}: {reason}" for reason, names in paths.items()]
    more = [f"and files for {len(lines) - MAX_REASONS} more reasons"] if len(lines) > MAX_REASONS else []
    return lines[:MAX_REASONS] + more


def _choose_archs(draft: MatrixDraft, scripts: BuildScripts) -> None:
    hint = scripts.arch_hint()
    try:
        nvcc = find_toolkit(os.environ).abilities("nvcc")
    except EnvironmentFault:
        nvcc = _BUNDLED
    draft.archs = tuple(filter(nvcc.builds, DEFAULT_ARCHS))
    if hint is None:
        _log.debug("No build script names an architecture, so the matrix starts from the default list.")
        return
    if kept := tuple(filter(nvcc.builds, hint.archs)):
        draft.archs, draft.archs_origin = kept, f"From {hint.path}:{hint.line}."
    if dropped := [arch for arch in hint.archs if arch not in kept]:
        message = (
            f"CUDA {nvcc.version} cannot build {as_torch(dropped)}, so the matrix goes without. Another toolkit may."
        )
        draft.warnings.append(Problem(message, hint.path, hint.line))


def _add_sources(draft: MatrixDraft, files: ProjectFiles, groups: Sequence[SourceGroup], flags: Sequence[str]) -> None:
    everything = [path for path in files.paths if path.endswith(".cu")]
    # Two of the jobs that GitHub allows are kept free, for the project's own build and for its archives.
    room = MAX_JOBS_IN_A_STAGE - 2
    one_job_per_target = sum(len(group.archs) for group in groups) > room
    for group in groups[room:]:
        draft.left_out.update({source.path: "GitHub allows no more jobs" for source in group.sources})
    for group in groups[:room]:
        about = "The bot compiles these to cubins, and checks each from its bytes."
        if draft.targets:
            about = "These share a file's or a header's name with sources above."
        settings: dict[str, object] = {
            "sources": patterns_for([source.path for source in group.sources], everything, ".cu"),
            "include": group.include,
            "flags": list(flags),
            "libs": sorted({lib for source in group.sources for lib in source.libs}),
        }
        if any(source.uses_submodule for source in group.sources):
            settings["checkout"] = {"submodules": True}
        if group.archs != draft.archs:
            about = "These do not compile for the other architectures."
            settings["archs"] = _archs_setting(group.archs, draft.archs)
        if one_job_per_target:
            settings["per_arch"] = False
        name = target_name_for(group, {"prebuilt", "wheel", "cmake", *(target.name for target in draft.targets)})
        draft.targets.append(DraftTarget(name, about, {key: value for key, value in settings.items() if value != []}))


def _archs_setting(some: tuple[Arch, ...], archs: tuple[Arch, ...]) -> str:
    """Returns the `archs` value of a target that builds only `some` of the matrix's `archs`.

    It is a range such as ">=9.0" if that selects the same architectures, because a range also applies to the tiers.
    """
    newer = tuple(arch for arch in archs if arch.number >= some[0].number)
    return f">={Arch(some[0].number)}" if some == newer and len(some) > 1 else as_torch(some)


def _add_own_build(draft: MatrixDraft, files: ProjectFiles, scripts: BuildScripts) -> None:
    if not (build := scripts.own_build()):
        return
    settings = {"per_arch": False, **build.keys} | ({"checkout": {"submodules": True}} if files.submodules else {})
    # `init` runs none of the project's code, so it cannot try this build. The target is therefore switched on only if
    # the matrix has no other.
    enabled = not draft.targets
    draft.targets.append(DraftTarget(build.name, "The project's own build, checked from its bytes.", settings, enabled))
    if enabled:
        draft.warn(
            f"the target {build.name} was not tried. It needs {build.tools}. "
            "GitHub's hosted runners have no nvcc: give the target a `container`, or a `runner` of your own."
        )
    elif draft.left_out:
        draft.warn(
            f"the project's own build may cover what was left out. To require it, uncomment the target {build.name}."
        )


def _add_archives(draft: MatrixDraft, files: ProjectFiles) -> None:
    if not (found := find_archives(files)):
        return
    settings: dict[str, object] = {"archives": found.patterns, "per_arch": False}
    if found.archs and draft.targets:
        settings["archs"] = as_torch(found.archs)
    elif found.archs:
        draft.archs, draft.archs_origin = found.archs, "From the archives."
    if found.in_lfs:
        settings["checkout"] = {"lfs": True}
    draft.targets.append(
        DraftTarget("prebuilt", "Archives kept in the repository, checked from their bytes.", settings)
    )
    draft.warnings += found.problems[:3]


def _add_placeholder(draft: MatrixDraft, files: ProjectFiles, sources: Sequence[Source], flags: Sequence[str]) -> None:
    """Adds a target that will fail, for a project in which nothing builds.

    A matrix that required nothing would let the gate pass without checking anything.
    """
    draft.warn("nothing here builds yet, so the matrix will fail. Mend the cause, or edit its `sources`.")
    draft.warnings += map(Problem, by_reason({source.path: draft.left_out.pop(source.path) for source in sources}))
    _add_sources(draft, files, group_sources([(source, draft.archs) for source in sources], files), flags)
    if not draft.targets:
        draft.targets.append(DraftTarget("kernels", "Name the files that hold kernels.", {"sources": ["**/*.cu"]}))


def _warn_of_components(draft: MatrixDraft, sources: Sequence[Source], missing: set[str]) -> None:
    """Warns if the sources use parts of a full toolkit, such as cuBLAS, that the bot's own toolkit lacks."""
    if not (components := components_of(header for source in sources for header in source.outside)):
        return
    message = f"sources use {listed(components)}, which the bot's own toolkit lacks, so runners need a full toolkit."
    if components_of(missing):
        package = f"cuda-toolkit[{','.join(components)}]=={_BUNDLED.version}.*"
        message += f" Here, set CUDA_HOME to one or run `pip install '{package}'`."
        message += f" Then delete {MATRIX_FILE}, and run init again."
    draft.warn(message)
