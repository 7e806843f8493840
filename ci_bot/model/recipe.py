"""A recipe is what a job does: those keys of a target that are sent to the runner and go into the fingerprint."""

import itertools
import math
import re
import shlex
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, ValidationInfo

from ci_bot.errors import quoted
from ci_bot.model.arch import Arch
from ci_bot.model.archlist import within_range
from ci_bot.model.fields import (
    Folder,
    Many,
    Pattern,
    Scalar,
    Variable,
    YamlSection,
    as_list,
    checked_by,
    matching_regex,
)
from ci_bot.model.slowdown import normal_percentage

MAX_VARIANTS = 4096

CompilerName = Literal["nvcc", "nvrtc"]
SanitizerTool = Literal["memcheck", "racecheck", "initcheck", "synccheck"]
Library = Literal["thrust", "nvshmem", "cublas", "curand", "cusparse", "cusolver", "cufft", "nccl"]
#: These libraries are installed for a job whose toolkit lacks them. Unlike the other two, they serve commands as well.
INSTALLABLE_LIBRARIES: tuple[Library, ...] = ("cublas", "curand", "cusparse", "cusolver", "cufft", "nccl")

_ARCH_FLAG = re.compile(r"(-arch|-code|-gencode|--gpu-architecture|--gpu-code|--generate-code)($|[= ])")
_FLAG_AND_VALUE = re.compile(r"-[\w-]+ +\S")


def _split_into_words(flags: object) -> object:
    """Splits flags that are written as one line into words, as a shell does."""
    if not isinstance(flags, str):
        return flags
    try:
        return shlex.split(flags)
    except ValueError:
        raise ValueError(f"{quoted(flags)} has a quote that is never closed. Write the flags as a list.") from None


def _check_flags(flags: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    """Refuses a flag that picks an architecture, and separates each flag from its value."""
    if info.mode == "json":
        # JSON comes from `plan`, which has split the flags already. Splitting them again on the runner would change the
        # fingerprint.
        return flags
    if flag := next(filter(_ARCH_FLAG.match, flags), None):
        raise ValueError(f"{quoted(flag)} picks an architecture. Remove it: TORCH_CUDA_ARCH_LIST and `archs` do that.")
    # An item such as "-Xptxas -O2" is two words to the compiler.
    return tuple(word for flag in flags for word in (flag.split(None, 1) if _FLAG_AND_VALUE.match(flag) else [flag]))


def _check_variants(grids: tuple[dict[str, tuple[str, ...]], ...]) -> tuple[dict[str, tuple[str, ...]], ...]:
    """Checks `variants`. Each grid maps macros to their values, and gives every combination of those values."""
    if name := next((name for grid in grids for name, values in grid.items() if not values), None):
        raise ValueError(f"{quoted(name)} has no value. Give it at least one.")
    if sum(math.prod(map(len, grid.values())) for grid in grids) > MAX_VARIANTS:
        raise ValueError(f"this is more than {MAX_VARIANTS} combinations. List only those that you ship.")
    return grids


Libraries = Annotated[tuple[Library, ...], BeforeValidator(as_list, json_schema_input_type=list[Library] | Library)]
SanitizerTools = Annotated[
    tuple[SanitizerTool, ...], BeforeValidator(as_list, json_schema_input_type=list[SanitizerTool] | SanitizerTool)
]
Macro = Annotated[str, matching_regex(r"[^\n\r]{1,200}", "Write one line of at most 200 characters.")]
KernelPattern = Annotated[
    str,
    matching_regex(r"(?=.*\S)(?!!)[^\n\r]{1,1000}", 'Write the name of a kernel, or a pattern such as "attention*".'),
]
Flags = Annotated[
    tuple[str, ...],
    BeforeValidator(_split_into_words, json_schema_input_type=list[str] | str),
    AfterValidator(_check_flags),
]
ArchRange = Annotated[str, checked_by(lambda text: within_range(text, ()))]
Variants = Annotated[
    tuple[dict[Variable, Many[Macro]], ...],
    BeforeValidator(
        lambda value: [value] if isinstance(value, dict) else value,
        json_schema_input_type=dict[str, object] | list[dict[str, object]],
    ),
    AfterValidator(_check_variants),
]
Instantiations = Annotated[
    dict[
        Pattern, Many[Annotated[str, matching_regex(r"[^\n\r;{}#\\\"]+", 'Name one kernel, such as "softmax<float>".')]]
    ],
    BeforeValidator(
        lambda value: value if isinstance(value, dict) else {"**": value},
        json_schema_input_type=dict[str, list[str] | str] | list[str] | str,
    ),
]


class Budgets(YamlSection):
    """Limits on the resources that each kernel may use. A kernel over a limit fails the job."""

    registers: NonNegativeInt | None = Field(default=None, description="Registers per thread.")
    spill_bytes: NonNegativeInt | None = Field(default=None, description="Bytes of spill stores. Only with `sources`.")
    shared_bytes: NonNegativeInt | None = Field(default=None, description="Static shared memory, and Triton's dynamic.")
    stack_bytes: NonNegativeInt | None = Field(default=None, description="Stack per thread.")


class Checkout(YamlSection):
    """What a job's checkout includes, beyond the plain files of the commit."""

    lfs: bool = Field(default=False, description="Fetch Git LFS files.")
    submodules: bool = Field(default=False, description="Check out submodules, recursively.")
    history: bool = Field(default=False, description="Fetch every commit and tag.")


class Recipe(YamlSection):
    """What a job does: what it builds, how it tests, and which files it sees."""

    sources: Many[Pattern] = Field(default=(), description="Files that the bot compiles to cubins.")
    compiler: CompilerName = Field(default="nvcc", description="What compiles `sources`.")
    include: Many[Folder] = Field(default=(), description="Folders to search for headers.")
    flags: Flags = Field(default=(), description="More flags for the compiler.")
    arch_flags: dict[ArchRange, Flags] = Field(default={}, description='More flags by a range, such as ">=9.0".')
    variants: Variants = Field(default=(), description="Macros and their values: one cubin per combination.")
    instantiate: Instantiations = Field(default={}, description="Template kernels that no host code launches.")
    libs: Libraries = Field(default=(), description="CUDA libraries that the sources or the commands use.")
    toolkit: Scalar | None = Field(default=None, description='The CUDA release that the job gets, such as "13.0".')
    setup: str | None = Field(default=None, description="A command to run before all else.")
    command: str | None = Field(default=None, description="The project's own build.")
    cache: bool = Field(default=False, description="Send the compiles of `command` through ccache.")
    outputs: Many[Pattern] = Field(default=(), description="What `command` builds.")
    outputs_root: Folder | None = Field(default=None, description="`outputs` keep their paths below this folder.")
    archives: Many[Pattern] = Field(default=(), description="Cubin archives kept in the repository.")
    exact: bool = Field(default=False, description="Fail on code for other architectures.")
    budgets: Budgets = Field(default_factory=Budgets, description="Limits for every kernel.")
    kernel_budgets: dict[KernelPattern, Budgets] = Field(
        default={}, description="Limits that replace `budgets` for the kernels whose names match."
    )
    test: str | None = Field(default=None, description="A command that tests what was built.")
    if_no_tests: Literal["pass", "fail"] | None = Field(
        default=None,
        description="Where `test` runs no test. By default it fails if it finds none, and passes if all are skipped.",
    )
    retries: int = Field(default=0, ge=0, le=10, description="How often a failed `test` runs again within its job.")
    record_launches: bool = Field(default=False, description="Record which kernels `test` launches, and how.")
    sanitize: SanitizerTools = Field(default=(), description="Run `test` again under these tools of compute-sanitizer.")
    bench: str | None = Field(default=None, description="A command whose kernels are timed against the base's.")
    max_slowdown: Annotated[str, AfterValidator(normal_percentage)] | None = Field(
        default=None, description="`bench` fails if the change is slower by more than this, such as 3%."
    )
    gpus: NonNegativeInt | None = Field(
        default=None, description="GPUs that the job needs. Default: 1 with `test` or `bench`."
    )
    env: dict[Variable, Scalar] = Field(default={}, description="Variables for the compiler and the commands.")
    secrets: Many[Variable] = Field(default=(), description="Secrets that this target's commands get as variables.")
    container: str | None = Field(default=None, description="The image that the job runs in.")
    checkout: Checkout = Field(default_factory=Checkout, description="What the checkout includes.")
    inputs: Many[Pattern] = Field(default=("**",), description="The files that the job sees. Default: the whole tree.")
    artifacts: Many[Pattern] = Field(default=(), description="Files to upload, on failure too.")
    timeout_minutes: float = Field(default=360, gt=0, le=7000, description="The job fails after this long.")
    reuse: bool = Field(default=True, description="Whether a pass on another commit with the same inputs counts.")

    @property
    def builds(self) -> bool:
        """Whether the job has anything to build or check, and does not only test."""
        return bool(self.sources or self.command or self.archives)

    @property
    def scripts(self) -> list[str]:
        """Those of the project's own commands that the job has."""
        return list(filter(None, [self.setup, self.command, self.test, self.bench]))

    @property
    def installable_libs(self) -> tuple[Library, ...]:
        return tuple(library for library in INSTALLABLE_LIBRARIES if library in self.libs)

    @property
    def asks_for_toolkit(self) -> bool:
        """Whether the bot must see to it that the job has a certain toolkit, and install one if it has to."""
        return bool(self.toolkit or self.installable_libs)

    @property
    def all_flags(self) -> tuple[str, ...]:
        """Every flag that the compile for some architecture gets."""
        return (*self.flags, *itertools.chain(*self.arch_flags.values()))

    def flags_for(self, arch: Arch) -> tuple[str, ...]:
        """`flags`, followed by those of each range of `arch_flags` that the architecture is in."""
        more = (flags for bounds, flags in self.arch_flags.items() if within_range(bounds, [arch]))
        return (*self.flags, *itertools.chain(*more))

    def macro_sets(self) -> list[dict[str, str]]:
        """Each combination of macros that a source is compiled with. Without `variants`, that is one empty set."""
        combinations = [
            tuple(zip(grid, values, strict=True))
            for grid in self.variants
            for values in itertools.product(*grid.values())
        ]
        return [dict(macros) for macros in dict.fromkeys(combinations)] or [{}]
