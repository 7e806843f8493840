"""Finds all of a repository's builds, and chooses those that the first matrix runs."""

import posixpath
from dataclasses import dataclass, field

from ci_bot.onboarding.builds.cmake import cmake_build
from ci_bot.onboarding.builds.make import make_build
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.builds.wheel import wheel_build
from ci_bot.onboarding.files import ProjectFiles, is_beside_the_product
from ci_bot.onboarding.scripts.makefile import MAKEFILE_NAMES
from ci_bot.onboarding.scripts.text import BuildScripts

_ENTRIES = ("setup.py", "pyproject.toml", "CMakeLists.txt", *MAKEFILE_NAMES)


@dataclass
class BuildChoice:
    """The builds that stand for the project, and those of its side projects, which the matrix does not run."""

    main: list[ProjectBuild] = field(default_factory=list)
    side: list[ProjectBuild] = field(default_factory=list)


def find_builds(files: ProjectFiles, scripts: BuildScripts) -> list[ProjectBuild]:
    """Returns one build for each folder that has one, nearest the root first. A part of another build is not listed."""
    builds: list[ProjectBuild] = []
    entries = [path for path in scripts.code if posixpath.basename(path) in _ENTRIES]
    for folder in dict.fromkeys(map(posixpath.dirname, entries)):
        cmake = cmake_build(files, scripts, folder)
        offered = (wheel_build(files, scripts, folder, cmake), cmake, make_build(files, scripts, folder))
        new = [each for each in offered if each and not any(each.entry in build.scripts for build in builds)]
        builds += sorted(new, key=lambda build: (build.obstacle is not None, not build.sources))[:1]
    for build in builds:
        _give_up_sources(build, builds, scripts.joined(build.scripts))
    return builds


def _give_up_sources(build: ProjectBuild, builds: list[ProjectBuild], code: str) -> None:
    """A wildcard can also fit the files of a project further down. They are its own, unless `code` names it."""
    for other in builds if build.name != "make" else ():
        if len(other.folder) > len(build.folder) and posixpath.basename(other.folder) not in code:
            build.sources -= {path for path in other.sources if path.startswith(f"{other.folder}/")}


def choose_builds(builds: list[ProjectBuild]) -> BuildChoice:
    """The top-level build is the main one. Without it, each that adds sources is, with tests and examples last."""
    candidates = (
        [build for build in builds if not build.folder]
        or [build for build in builds if not is_beside_the_product(build.entry)]
        or builds
    )
    choice = BuildChoice()
    covered: set[str] = set()
    for build in builds:
        is_main = build in candidates and not (choice.main and build.sources <= covered)
        (choice.main if is_main else choice.side).append(build)
        if is_main:
            covered |= build.sources
    return choice
