"""Reads `arch_matrix.yaml`: the keys that it may have, and the rules about which keys go together."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ci_bot import globs, yamlfile
from ci_bot.errors import InputError, quoted, suggestion
from ci_bot.model.arch import Arch
from ci_bot.model.archlist import is_range, parse_arch_list, within_range
from ci_bot.model.fields import Many, Name, Pattern, Variable, Version, YamlSection, checked_by
from ci_bot.model.recipe import INSTALLABLE_LIBRARIES, Recipe
from ci_bot.policy import OFF

MATRIX_FILE = "arch_matrix.yaml"
#: Where a tier's name is expected, this name means the list that every pull request must pass.
REQUIRED = "required"

_COMPILE_KEYS = ("compiler", "include", "flags", "arch_flags", "variants", "instantiate")
_BOT_VARIABLES = ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CI_BOT_ARCH", "CI_BOT_SM", "CI_BOT_OUT", "CI_BOT_IN")
_SHARD_VARIABLES = ("CI_BOT_SHARD", "CI_BOT_SHARDS", "GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS")


def _join_list(value: object) -> object:
    """Lets an arch list be written as a YAML list, by joining its items with semicolons."""
    is_flat_list = isinstance(value, list) and all(isinstance(entry, str) for entry in value)
    return ";".join(value) if isinstance(value, list) and is_flat_list else value


def _target_archs(text: str, archs: tuple[Arch, ...] = ()) -> tuple[Arch, ...]:
    """The architectures that a target's `archs` means: those of `archs` within its range, or a list of its own."""
    return within_range(text, archs) if is_range(text) else parse_arch_list(text)


_ArchText = Annotated[str, BeforeValidator(_join_list, json_schema_input_type=str | float | list[str | float])]
ArchList = Annotated[_ArchText, checked_by(parse_arch_list)]


class Target(Recipe):
    """One named entry of the matrix: what to build and test, and for which architectures and axes."""

    archs: Annotated[_ArchText, checked_by(_target_archs)] | None = Field(
        default=None, description='A range of the list, such as ">=8.0", or a list of its own.'
    )
    per_arch: bool = Field(default=True, description="False: one job, given the whole list.")
    axes: dict[Variable, Many[Name]] = Field(
        default={}, description="A job per value; ${NAME} in container, runner, toolkit, env."
    )
    shards: int = Field(default=1, ge=1, le=256, description="Split the tests among this many jobs.")
    tiers: Many[Name] = Field(default=(), description="The target is only in these tiers.")
    required: bool = Field(default=True, description="False: its jobs are advisory, and do not decide the gate.")
    runner: str | None = Field(default=None, description="A runner of the policy, by name.")
    needs: Name | None = Field(default=None, description="The target whose outputs this one tests.")
    if_no_gpu: Literal["fail", "build"] = Field(default="fail", description="What to do where no runner can run it.")

    def archs_among(self, archs: tuple[Arch, ...]) -> tuple[Arch, ...]:
        """The architectures that this target is built for, when the matrix or a tier lists `archs`."""
        return _target_archs(self.archs, archs) if self.archs else archs

    def is_in(self, tier: str) -> bool:
        """Whether the target belongs to this tier, or with `REQUIRED` to the list of every pull request."""
        return not self.tiers or tier in self.tiers


class MatrixFile(YamlSection):
    """The keys at the top of arch_matrix.yaml."""

    version: Version = Field(default="1", description="The format's version.")
    TORCH_CUDA_ARCH_LIST: ArchList = Field(description="The architectures that every pull request must pass.")
    tiers: dict[Name, ArchList] = Field(default={}, description="Other lists, by name.")
    ignore: Many[Pattern] = Field(default=(), description="Files that are never an input of any job.")
    targets: dict[Name, Target] = Field(description="What to build and test.")


@dataclass(frozen=True)
class Matrix:
    """A matrix that has been read and checked, with its arch lists parsed."""

    archs: tuple[Arch, ...]
    tiers: dict[str, tuple[Arch, ...]]
    ignore: tuple[str, ...]
    targets: dict[str, Target]
    #: The line of each key in the file, for error messages.
    places: yamlfile.KeyLocations

    @property
    def arch_lists(self) -> dict[str, tuple[Arch, ...]]:
        """The list of every pull request, under the name `REQUIRED`, and then the list of each tier."""
        return {REQUIRED: self.archs, **self.tiers}

    def check_has_tier(self, tier: str) -> None:
        if tier not in self.tiers:
            remedy = suggestion(tier, self.tiers) if self.tiers else "Add it under `tiers`."
            raise self.places.error(("tiers",), f"there is no tier {quoted(tier)}. {remedy}")

    def error(self, target: str, key: str | yamlfile.Key, message: str) -> InputError:
        """An error that points at the line of one of a target's keys. The key `()` means the target itself."""
        return self.places.error(("targets", target, *([key] if isinstance(key, str) else key)), message)


# This is cached because a pull request and its base usually have the same matrix. So do the commits that `reconcile`
# looks at.
@lru_cache(8)
def load_matrix(content: bytes | None, file: str = MATRIX_FILE) -> Matrix:
    """Reads and checks the matrix in a file's bytes. `content` is None if there is no such file."""
    if content is None:
        raise InputError(f"{file}: there is no such file at the root, or git ignores it. `ci-bot init` writes one.")
    written, places = yamlfile.load(MatrixFile, content, file)
    tiers = {name: parse_arch_list(text) for name, text in written.tiers.items()}
    matrix = Matrix(parse_arch_list(written.TORCH_CUDA_ARCH_LIST), tiers, written.ignore, written.targets, places)
    if not matrix.targets:
        raise places.error(("targets",), "there is no target. Add one, such as `kernels: {sources: [src/*.cu]}`.")
    if name := next((name for name in tiers if name in (REQUIRED, OFF)), None):
        raise places.error(("tiers", name), f"{quoted(name)} has a meaning of its own in `events`. Rename the tier.")
    for name, target in matrix.targets.items():
        mistake = _bench_mistake(target) or _target_mistake(target) or _shards_mistake(target)
        if mistake := mistake or _tiers_mistake(target, matrix):
            raise matrix.error(name, *mistake)
    for name in matrix.targets:
        if mistake := _needs_mistake(name, matrix):
            raise matrix.error(name, *mistake)
    return matrix


def _target_mistake(target: Target) -> tuple[str | yamlfile.Key, str] | None:
    """The target's first mistake, as a key and a message, or None.

    A mistake is a key that would have no effect, or whose effect could not be trusted.
    """
    has_binaries = bool(target.sources or target.outputs or target.archives)
    if target.outputs and not target.command:
        return "outputs", "no `command` builds them. Add one, or use `archives` for files in the repository."
    if mistake := _outputs_root_mistake(target):
        return "outputs_root", mistake
    if not target.builds and not (target.test or "").strip() and target.bench is None:
        return (), "the target does nothing. Give it `sources`, `command`, `archives`, `test` or `bench`."
    for key in ("setup", "command", "test", "bench"):
        if (script := getattr(target, key)) is not None and not script.strip():
            return key, "the command is empty, so it could never fail. Write one, or remove the key."
    for key in _COMPILE_KEYS:
        if key in target.model_fields_set and not target.sources:
            return key, "this applies to `sources` only, and the target has none. Remove it."
    if not target.sources and (library := next((n for n in target.libs if n not in INSTALLABLE_LIBRARIES), None)):
        return "libs", f"{library} applies to `sources` only, and the target has none. Remove it."
    if target.toolkit and "CUDA_HOME" in {*target.env, *target.axes}:
        return "toolkit", "the target also sets CUDA_HOME, and only one of the two can choose its toolkit. Remove one."
    if target.toolkit and not (target.sources or target.scripts):
        return "toolkit", "the target neither compiles nor runs a command, so it needs none. Remove it."
    if target.cache and not target.command:
        return "cache", "this applies to `command` only, and the target has none. Remove it; `sources` have a cache."
    for key in ("if_no_tests", "record_launches", "sanitize"):
        if getattr(target, key) and not target.test:
            return key, "this applies to `test` only, and the target has none. Remove it."
    if target.gpus == 0 and (watcher := next((k for k in ("record_launches", "sanitize") if getattr(target, k)), None)):
        return watcher, "this watches kernels run, and the target has `gpus: 0`. Remove one of the two."
    if target.if_no_gpu == "build" and not target.builds:
        return (
            "if_no_gpu",
            "the target builds nothing, so without its test nothing is left. Remove it, and narrow `archs`.",
        )
    for key in ("budgets", "kernel_budgets", "exact"):
        if key in target.model_fields_set and not has_binaries:
            return key, "there is nothing to measure. Give the target `sources`, `outputs` or `archives`."
    by_kernel = [(("kernel_budgets", pattern), limits) for pattern, limits in target.kernel_budgets.items()]
    for place, budgets in [(("budgets",), target.budgets), *by_kernel]:
        if budgets.spill_bytes is not None and (target.outputs or target.archives):
            return (*place, "spill_bytes"), "spills can be measured only for `sources`. Use `stack_bytes` here."
    for key in ("env", "axes"):
        if variable := next((name for name in getattr(target, key) if name in _BOT_VARIABLES), None):
            return (key, variable), "the bot sets this variable for each job. Remove it; `archs` narrows the list."
    if target.inputs and all(pattern.startswith("!") for pattern in target.inputs):
        return "inputs", 'these only leave files out, so the job would see none. Put "**" before them.'
    for axis, values in target.axes.items():
        if axis in target.env:
            return ("env", axis), "this is also an axis, which sets the variable. Remove it here."
        if not values or len(set(values)) < len(values):
            return ("axes", axis), "an axis needs at least one value, and each only once."
    return None


def _bench_mistake(target: Target) -> tuple[str | yamlfile.Key, str] | None:
    """What is wrong with the target's `bench` or `max_slowdown`, as a key and a message, or None."""
    if target.bench is None:
        remedy = "this applies to `bench` only, and the target has none. Add one, or remove it."
        return ("max_slowdown", remedy) if target.max_slowdown else None
    if not target.needs:
        return "bench", "it times the outputs of a build against the base's. Name that build's target in `needs`."
    if key := next((key for key in ("sources", "command", "archives", "test") if getattr(target, key)), None):
        return key, "a target with `bench` does nothing else. Give this a target of its own."
    if target.retries:
        return "retries", "this applies to `test` only. `bench` repeats its command by itself. Remove it."
    if target.gpus == 0:
        return "gpus", "`bench` times kernels, so it needs a GPU. Remove this."
    if "CI_BOT_IN" in (target.setup or ""):
        return "setup", "this runs once for both sides, so it has no CI_BOT_IN. Install the outputs in `bench`."
    return None


def _shards_mistake(target: Target) -> tuple[str | yamlfile.Key, str] | None:
    """What is wrong with the target's `shards`, as a key and a message, or None."""
    if target.shards == 1:
        return None
    if not target.test:
        return "shards", "this applies to `test` only, and the target has none. Remove it."
    for key in ("env", "axes"):
        if variable := next((name for name in getattr(target, key) if name in _SHARD_VARIABLES), None):
            return (key, variable), "`shards` splits the tests already, and a second split would lose some. Remove one."
    return None


def _tiers_mistake(target: Target, matrix: Matrix) -> tuple[str | yamlfile.Key, str] | None:
    """What is wrong with the target's `tiers`, as a key and a message, or None. A misspelt tier would never run."""
    if "tiers" in target.model_fields_set and not target.tiers:
        return "tiers", "this names no tier. Name one, or remove the key to have the target in all of them."
    if unknown := next((tier for tier in target.tiers if tier not in matrix.arch_lists), None):
        known = f"{suggestion(unknown, matrix.arch_lists)} " if matrix.tiers else ""
        return "tiers", f"there is no tier {quoted(unknown)}. {known}To add one, list it under the matrix's `tiers`."
    return None


def _outputs_root_mistake(target: Target) -> str | None:
    """What is wrong with the target's `outputs_root`, or None. The job checks the files that the patterns match."""
    root = target.outputs_root
    if root is None:
        return None
    if not target.outputs:
        return "this applies to `outputs` only, and the target has none. Add them, or remove it."
    if any(char in root for char in "*?$"):
        return f'{quoted(root)} is not a plain folder. Name one without wildcards or variables, such as ".".'
    for pattern in (pattern for pattern in target.outputs if not pattern.startswith("!")):
        if root != "." and not any(globs.reaches_into(each, root) for each in globs.with_contents([pattern])):
            return f"the output {quoted(pattern)} lies outside {quoted(root)}. Name a folder that holds all `outputs`."
    return None


def _needs_mistake(name: str, matrix: Matrix) -> tuple[str, str] | None:
    """What is wrong with the target's `needs`, as a key and a message, or None."""
    target = matrix.targets[name]
    wanted = target.needs
    if wanted is None:
        return None
    if wanted not in matrix.targets:
        return "needs", f"there is no target {quoted(wanted)}. {suggestion(wanted, matrix.targets.keys() - {name})}"
    needed = matrix.targets[wanted]
    if name in (wanted, needed.needs):
        return "needs", f"{quoted(wanted)} makes a cycle. Let a target that tests need one that only builds."
    if needed.needs:
        return (
            "needs",
            f"{quoted(wanted)} itself needs {quoted(needed.needs)}, and a chain cannot run. Merge two of them.",
        )
    if not needed.builds:
        return "needs", f"{quoted(wanted)} builds nothing to hand over. Give it `sources`, `command` or `archives`."
    if target.required and not needed.required:
        cause = f"{quoted(wanted)} is advisory, and its failure would fail this required target."
        return "needs", f"{cause} Give both `required: false`, or neither."
    if tier := next((tier for tier in matrix.arch_lists if target.is_in(tier) and not needed.is_in(tier)), None):
        where = "the list of every pull request" if tier == REQUIRED else f"the tier {quoted(tier)}"
        return "needs", f"this target is in {where}, and {quoted(wanted)} is not. Give both the same `tiers`."
    return None


def matrix_schema() -> dict[str, Any]:
    """The JSON Schema of the matrix, for editors."""
    return yamlfile.json_schema(MatrixFile, "gpu-ci-bot matrix")
