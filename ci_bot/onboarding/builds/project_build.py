"""What `init` knows about one build of a project, whichever tool runs it."""

from dataclasses import dataclass, field

from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.model.recipe import Library, Recipe


@dataclass
class ProjectBuild:
    """A build with pip, CMake or make, and all that a target needs in order to run it."""

    #: The target's name: "wheel", "extension", "cmake" or "make".
    name: str
    #: The file that the build starts from.
    entry: str
    #: The build scripts that it reads.
    scripts: list[str]
    #: The `.cu` files that it compiles, as far as its scripts tell.
    sources: set[str]
    command: list[str]
    outputs: list[str] = field(default_factory=list)
    outputs_root: str | None = None
    setup: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    libs: list[Library] = field(default_factory=list)
    #: If the build ignores a job's architectures, those that it builds instead.
    fixed_archs: tuple[Arch, ...] = ()
    #: The architectures that a makefile builds if nobody tells it otherwise.
    own_archs: tuple[Arch, ...] = ()
    #: Whether the command can be given a suffix, as in 9.0a.
    takes_suffix: bool = True
    #: Whether the build makes PTX always or never. None means that it does so when the job's list asks for it.
    makes_ptx: bool | None = None
    #: How the command makes the build follow a job's list in spite of its own flags. It ends a warning about those.
    remedy: str = ""
    #: The reason why the build cannot pass on a hosted runner as it is, if `init` knows of one.
    obstacle: Problem | None = None
    warnings: list[Problem] = field(default_factory=list)
    #: For a makefile, recipes that compile its sources with its own flags, where those are all known.
    trials: list[Recipe] = field(default_factory=list)
    #: For a makefile that writes only in its own folder, the last line of `command` with `{}` for that folder.
    command_for_any_folder: str = ""
    #: The lines of a test command for CTest, if the build registers tests with it.
    ctest: list[str] = field(default_factory=list)

    @property
    def folder(self) -> str:
        return self.entry.rpartition("/")[0]
