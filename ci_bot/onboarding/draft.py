"""Decides what a repository's first matrix holds."""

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
from ci_bot.onboarding.grouping import Group, group_sources, name_for
from ci_bot.onboarding.patterns import patterns_for
from ci_bot.onboarding.screening import try_sources
from ci_bot.onboarding.sources import Source, components_of, read_sources

DEFAULT_ARCHS = parse_arch_list("8.0;9.0a;12.0+PTX")
MAX_REASONS = 20
#: The toolkit of the `[cuda]` extra, which the action installs where a runner has none.
_BUNDLED = CompilerAbilities((13, 0), TOOLKIT_ARCHS["13.0"])


@dataclass(frozen=True)
class DraftTarget:
    name: str
    about: str
    settings: dict[str, object]
    #: False for one that is written as a comment, for the user to switch on.
    enabled: bool = True


@dataclass
class Draft:
    archs: tuple[Arch, ...] = DEFAULT_ARCHS
    archs_origin: str = "Name the GPUs that you support."
    targets: list[DraftTarget] = field(default_factory=list)
    #: Each file that no target builds, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)

    def warn(self, message: str) -> None:
        self.warnings.append(Problem(message))


def draft_matrix(
    files: ProjectFiles, scripts: BuildScripts, say: Callable[[str], None], seconds: float = trial.SECONDS
) -> Draft:
    draft = Draft()
    _choose_archs(draft, scripts)
    for path in files.paths:
        if path.endswith(".cu") and files.is_vendored(path):
            draft.left_out[path] = "it looks like another project's code"
    sources, flags = read_sources(files), scripts.flags()
    if sources:
        say(f"Trying {counted(len(sources), '.cu file')} for {as_torch(draft.archs)}, for at most {seconds:g} s...")
    tried = try_sources(files, sources, draft.archs, flags, seconds)
    if tried.gap:
        draft.warn(tried.gap)
    draft.left_out |= {source.path: reason for source in sources if (reason := tried.why_not(source))}
    usable = [(source, tried.archs_for(source)) for source in sources if source.path not in draft.left_out]
    _add_sources(draft, files, group_sources(usable, files), flags)
    _add_own_build(draft, files, scripts)
    _add_archives(draft, files)
    promising = [source for source in sources if not source.doubt]
    if not draft.targets:
        _add_placeholder(draft, files, promising, flags)
    _warn_of_components(draft, promising, tried.missing_headers)
    return draft


def by_reason(left_out: dict[str, str]) -> list[str]:
    """A line for each reason, with its files."""
    paths = defaultdict(list)
    for path, reason in left_out.items():
        paths[reason].append(path)
    lines = [f"{listed(names, 4)}: {reason}" for reason, names in paths.items()]
    more = [f"and files for {len(lines) - MAX_REASONS} more reasons"] if len(lines) > MAX_REASONS else []
    return lines[:MAX_REASONS] + more


def _choose_archs(draft: Draft, scripts: BuildScripts) -> None:
    hint = scripts.arch_hint()
    try:
        nvcc = find_toolkit(os.environ).abilities("nvcc")
    except EnvironmentFault:
        nvcc = _BUNDLED
    draft.archs = tuple(filter(nvcc.builds, DEFAULT_ARCHS))
    if hint is None:
        return
    if kept := tuple(filter(nvcc.builds, hint.archs)):
        draft.archs, draft.archs_origin = kept, f"From {hint.path}:{hint.line}."
    if dropped := [arch for arch in hint.archs if arch not in kept]:
        message = (
            f"CUDA {nvcc.version} cannot build {as_torch(dropped)}, so the matrix goes without. Another toolkit may."
        )
        draft.warnings.append(Problem(message, hint.path, hint.line))


def _add_sources(draft: Draft, files: ProjectFiles, groups: Sequence[Group], flags: Sequence[str]) -> None:
    everything = [path for path in files.paths if path.endswith(".cu")]
    # Two jobs are kept free for the project's own build and its archives.
    room = MAX_JOBS_IN_A_STAGE - 2
    fold = sum(len(group.archs) for group in groups) > room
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
            settings["archs"] = _narrowing(group.archs, draft.archs)
        if fold:
            settings["per_arch"] = False
        name = name_for(group, {"prebuilt", "wheel", "cmake", *(target.name for target in draft.targets)})
        draft.targets.append(DraftTarget(name, about, {key: value for key, value in settings.items() if value != []}))


def _narrowing(some: tuple[Arch, ...], archs: tuple[Arch, ...]) -> str:
    """A range where that says the same, because a range applies to tiers too."""
    newer = tuple(arch for arch in archs if arch.number >= some[0].number)
    return f">={Arch(some[0].number)}" if some == newer and len(some) > 1 else as_torch(some)


def _add_own_build(draft: Draft, files: ProjectFiles, scripts: BuildScripts) -> None:
    if not (build := scripts.own_build()):
        return
    settings = {"per_arch": False, **build.keys} | ({"checkout": {"submodules": True}} if files.submodules else {})
    # It cannot be tried without running the project's code, so it is required only where nothing else would be.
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


def _add_archives(draft: Draft, files: ProjectFiles) -> None:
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


def _add_placeholder(draft: Draft, files: ProjectFiles, sources: Sequence[Source], flags: Sequence[str]) -> None:
    """With nothing that works, the matrix must fail: a gate over nothing would be a false green."""
    draft.warn("nothing here builds yet, so the matrix will fail. Mend the cause, or edit its `sources`.")
    draft.warnings += map(Problem, by_reason({source.path: draft.left_out.pop(source.path) for source in sources}))
    _add_sources(draft, files, group_sources([(source, draft.archs) for source in sources], files), flags)
    if not draft.targets:
        draft.targets.append(DraftTarget("kernels", "Name the files that hold kernels.", {"sources": ["**/*.cu"]}))


def _warn_of_components(draft: Draft, sources: Sequence[Source], missing: set[str]) -> None:
    if not (components := components_of(header for source in sources for header in source.outside)):
        return
    message = f"sources use {listed(components)}, which the bot's own toolkit lacks, so runners need a full toolkit."
    if components_of(missing):
        package = f"cuda-toolkit[{','.join(components)}]=={_BUNDLED.version}.*"
        message += f" Here, set CUDA_HOME to one or run `pip install '{package}'`."
        message += f" Then delete {MATRIX_FILE}, and run init again."
    draft.warn(message)
