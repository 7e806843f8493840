"""Describes the build of a makefile, from dry runs of it with different goals and variables."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.model.recipe import Recipe
from ci_bot.onboarding.builds import fixed_toolkit, steering
from ci_bot.onboarding.builds.libraries import FOR_PYTORCH, libraries_for
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.builds.python_packages import ACTIVATE, torch_requirement, venv_lines
from ci_bot.onboarding.builds.system_packages import install_lines, packages_for_linker
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.patterns import literal, patterns_for
from ci_bot.onboarding.scripts.arch_words import ARCH_FLAG, ARCH_VARIABLE, GpuCode, all_of, code_of_flags, uses_gencode
from ci_bot.onboarding.scripts.dry_run import DryRun, MakeCommand, dry_run
from ci_bot.onboarding.scripts.make_functions import TOOLKIT, UNKNOWN
from ci_bot.onboarding.scripts.makefile import makefile_in
from ci_bot.onboarding.scripts.text import BuildScripts
from ci_bot.onboarding.sources import headers_of

#: An architecture that few projects name, so finding it in a dry run shows that a variable put it there.
_PROBE = Arch(88)
_SPELLINGS = ("$CI_BOT_SM", "sm_$CI_BOT_SM", "$CI_BOT_ARCH", "compute_$CI_BOT_SM")
_TOOLKIT_FOLDER = re.compile(r"\$[({](\w+)[)}]/?(bin/nvcc\b|(?:include|lib64|lib|bin)\b)")
_CUDA_SWITCH = re.compile(r"(\w+_)?(?<!NO_)(?<!DISABLE_)(CUDA|GPU)")
_DECIDES_WHAT_COMPILES = re.compile(r"-[DU]\w|--?(std=|expt-|extended-lambda|use_fast_math)")
_MOVES_FILES = ("mv", "rm")
_MAX_GOALS_TRIED = 30
_MAX_OUTPUTS_NAMED = 8


@dataclass(frozen=True)
class _MakeCall:
    """One way to call make. The variables' values are as a job's shell gets them, with `$CI_BOT_SM` and the like."""

    files: ProjectFiles
    path: str
    goals: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def setting(self, variables: Mapping[str, str]) -> "_MakeCall":
        return replace(self, variables={**self.variables, **variables})

    def dry_run(self) -> DryRun:
        def in_a_job(value: str) -> str:
            value = value.removesuffix(steering.PTX_IF_ASKED)
            value = value.replace("$CI_BOT_SM", _PROBE.digits).replace("$CI_BOT_ARCH", _PROBE.dotted)
            return value.replace("$CUDA_HOME", TOOLKIT)

        arguments = {name: in_a_job(value) for name, value in self.variables.items()}
        return dry_run(self.files, self.path, self.goals, arguments)

    def line(self, *options: str) -> str:
        words = ["make", *options]
        variables = (f'{name}="{value}"' for name, value in self.variables.items())
        return " ".join([*words, *variables, *map(shlex.quote, self.goals)])


def make_build(files: ProjectFiles, scripts: BuildScripts, folder: str) -> ProjectBuild | None:
    """Returns the build of the makefile in `folder`, if some call of it compiles CUDA."""
    if not (path := makefile_in(files, folder)):
        return None
    plain = _MakeCall(files, path)
    first = plain.dry_run()
    code = scripts.joined(first.paths)
    if not re.search(r"nvcc|\.cu\b", code, re.IGNORECASE):
        return None
    call = _compiling_call(plain.setting(_toolkit_variables(first, code)))
    if call is None:
        return None
    run = call.dry_run()
    build = ProjectBuild("make", path, run.paths, {path for each in run.compiles for path in each.cuda_sources}, [])
    build.sources.intersection_update(files.paths)
    call, prefix = _steer(build, call, run)
    steered = call.dry_run()
    line = call.line(*(["-C", shlex.quote(folder)] if folder else []), '-j"$(nproc)"')
    build.command = [f"{prefix} {line}".strip()]
    if folder and all(each.product.startswith(f"{folder}/") for each in steered.commands if each.product):
        build.command_for_any_folder = " ".join([*(["env", prefix] if prefix else []), call.line("-C", "{}")])
    build.trials = [recipe for command in run.compiles for recipe in _trials(command, files)]
    build.outputs = _outputs(steered, run)
    if steered.hides_errors and not build.outputs:
        build.sources.clear()
        message = "make goes on here after a compile has failed, so the target can pass without some of the sources."
        build.warnings.append(Problem(f"{message} Name each file that it builds in `outputs`.", path))
    if len({posixpath.basename(output) for output in build.outputs}) < len(build.outputs) or "**" in str(build.outputs):
        build.outputs_root = "."
    _add_requirements(build, files, steered)
    build.obstacle = build.obstacle or _obstacle(steered, path)
    return build


def _toolkit_variables(run: DryRun, code: str) -> dict[str, str]:
    """Returns values for the variables in which the makefiles say where the toolkit or nvcc is."""
    variables = {
        name: "$CUDA_HOME"
        for name, below in _TOOLKIT_FOLDER.findall(code)
        if below == "bin/nvcc" or re.fullmatch(r"CUDA_?(HOME|PATH|DIR|ROOT|INSTALL_PATH|TOOLKIT\w*)?", name)
    }
    for name in ("CUDA_HOME", "CUDA_PATH"):
        # The job sets these two, so they need a value only if a makefile changes them.
        if not any(makefile.expander.variables[name].path for makefile in run.makefiles):
            variables.pop(name, None)
    for makefile in run.makefiles:
        for name, variable in makefile.expander.variables.items():
            text = variable.text.strip()
            if fixed := re.fullmatch(rf"{fixed_toolkit.FOLDER}([\w/]*)", text):
                variables[name] = f"$CUDA_HOME{fixed[1]}"
            elif re.fullmatch(r"/[^\s$]+/bin/nvcc", text) and not text.startswith(TOOLKIT):
                variables.setdefault(name, "$CUDA_HOME/bin/nvcc")
            elif name == "NVCC" and makefile.expander.value(name).strip() == UNKNOWN:
                variables[name] = "$CUDA_HOME/bin/nvcc"
    return {name: value for name, value in variables.items() if re.fullmatch(r"\w+", name)}


def _compiling_call(plain: _MakeCall) -> _MakeCall | None:
    """Finds the plainest call that compiles CUDA: with the default goal, with a switch, or with another goal."""
    run = plain.dry_run()
    names = sorted(name for makefile in run.makefiles for name in makefile.expander.used)
    switched = [plain.setting({name: "1"}) for name in names if _CUDA_SWITCH.fullmatch(name)]
    targets = dict.fromkeys(rule.target for rule in run.makefiles[0].rules if re.fullmatch(r"\w[\w./-]*", rule.target))
    goals = sorted(targets, key=lambda goal: (goal not in ("all", "build"), not re.search("cuda|gpu|cu$", goal)))
    for call in (plain, *switched, *(replace(plain, goals=(goal,)) for goal in goals[:_MAX_GOALS_TRIED])):
        if (tried := call.dry_run()).compiles:
            return _without_running(call, tried)
    return None


def _without_running(call: _MakeCall, run: DryRun) -> _MakeCall:
    """If make would also start what it built, which needs a GPU, this asks for the programs alone."""
    made = {command.product: command for command in run.commands if command.product}
    if not any(command.path_of(command.words[0]) in made for command in run.commands):
        return call
    folder = posixpath.dirname(call.path) or "."
    last = (made[product] for product in _final_products(run))
    return replace(call, goals=tuple(each.target for each in last if (each.folder or ".") == folder) or call.goals)


def _flags(run: DryRun) -> list[str]:
    return [" ".join(command.words) for command in run.compiles]


def _steer(build: ProjectBuild, call: _MakeCall, run: DryRun) -> tuple[_MakeCall, str]:
    """Returns the call that builds the job's architecture, and the variable to set in front of it, if any."""
    own = all_of(map(code_of_flags, _flags(run)))
    build.own_archs = steering.buildable(own.archs)
    probe = frozenset([_PROBE])
    for name, value in _arch_settings(run, own):
        steered = call.setting({name: value})
        tried = steered.dry_run()
        codes = list(map(code_of_flags, _flags(tried)))
        if tried.errors or not any(codes) or any(code.machine | code.ptx != probe for code in codes if code):
            continue
        build.remedy = f"so the new target sets {name} instead."
        build.makes_ptx = None if steering.PTX_IF_ASKED in value else any(code.ptx for code in codes)
        build.takes_suffix = value.startswith("-") or any(arch.suffix for arch in own.archs)
        is_enough = any(code.machine for code in codes) or any(map(uses_gencode, _flags(tried)))
        return steered, "" if is_enough else steering.LAST_ARCH_FLAG
    if any(map(uses_gencode, _flags(run))) or (own.machine and own.archs == build.own_archs):
        build.fixed_archs = steering.buildable(own.checkable)
        build.obstacle = steering.too_old(own, call.path, None)
        if not own.machine:
            build.remedy = steering.LAST_ARCH_REMEDY
            return call, f'NVCC_APPEND_FLAGS="{steering.GENCODE}"'
        return call, ""
    build.remedy, build.makes_ptx = steering.LAST_ARCH_REMEDY, True
    return call, steering.LAST_ARCH_FLAG


def _arch_settings(run: DryRun, own: GpuCode) -> Iterator[tuple[str, str]]:
    """Yields each variable that may choose the architectures, with each value that it may want."""
    expanders = [makefile.expander for makefile in run.makefiles]
    values = {name: each.value(name) for each in expanders for name in sorted(each.used) if re.fullmatch(r"\w+", name)}
    for name in filter(ARCH_VARIABLE.search, values):
        yield from ((name, spelling) for spelling in _SPELLINGS if name != "CC")
    for name, value in values.items():
        # A variable that also holds other flags is left alone, because the matrix would have to repeat those.
        only_archs = not ARCH_FLAG.sub("", value).strip()
        if only_archs and (value.strip() or ARCH_VARIABLE.search(name) or "GENCODE" in name):
            yield name, steering.GENCODE + steering.PTX_IF_ASKED * bool(own.ptx)


def _final_products(run: DryRun) -> dict[str, bool]:
    """Returns the files that the commands write and no later one reads or removes, and whether each has GPU code."""
    has_gpu_code: dict[str, bool] = {}
    final: dict[str, bool] = {}
    for command in run.commands:
        if not command.product and command.words[0] not in _MOVES_FILES:
            continue
        named = {command.path_of(word) for word in command.words}
        final = {path: each for path, each in final.items() if path not in named}
        if product := command.product:
            final[product] = bool(command.cuda_sources) or any(has_gpu_code.get(path) for path in named)
            has_gpu_code[product] = final[product]
    return final


def _outputs(steered: DryRun, unsteered: DryRun) -> list[str]:
    """Returns patterns for what the build leaves behind, or none if its commands do not tell for sure."""
    final = _final_products(steered)
    products = [path for path in final if not path.startswith("../") and not path.endswith(".d")]
    if not any(final[path] for path in products):
        return []
    # With `$`, it is the shell that works out the name.
    if any("$" in path or path == "." for path in products):
        return []
    if any(UNKNOWN in posixpath.dirname(path) or posixpath.basename(path).startswith(UNKNOWN) for path in products):
        return []
    # A name that changes with the job's architecture, or that ends in what a program answers, needs a wildcard.
    stable = set(_final_products(unsteered))
    patterns = [literal(path) if path in stable else literal(path).replace(_PROBE.digits, "*") for path in products]
    endings = {posixpath.splitext(path)[1] for path in products}
    # Where make hides an error, only the missing file shows it, and a wildcard would not miss one file.
    may_shorten = len(products) > _MAX_OUTPUTS_NAMED and not steered.hides_errors
    if may_shorten and patterns == products and len(endings) == 1 and all(endings):
        return patterns_for(products, sorted(products), endings.pop())
    return [re.sub(r"\*+", "*", pattern.replace(UNKNOWN, "*")) for pattern in patterns]


def _add_requirements(build: ProjectBuild, files: ProjectFiles, run: DryRun) -> None:
    words = [word for command in run.commands for word in command.words]
    compiled = {command.path_of(word) for command in run.commands for word in command.words if "." in word[1:]}
    shell = " ".join(call for makefile in run.makefiles for call in makefile.expander.shell_calls)
    from_pypi = [name for name in ("torch", "pybind11", "numpy") if re.search(rf"(import|from|-m) {name}\b", shell)]
    uses_torch = "torch" in from_pypi
    build.libs = libraries_for(headers_of(files, compiled), " ".join(words), FOR_PYTORCH if uses_torch else ())
    build.setup = [*install_lines(packages_for_linker(words)), *fixed_toolkit.link_lines(" ".join(words))]
    if from_pypi:
        packages = [torch_requirement(name) if name == "torch" else name for name in from_pypi]
        build.setup += venv_lines([*packages, "setuptools"])
        build.command.insert(0, ACTIVATE)


def _trials(command: MakeCommand, files: ProjectFiles) -> Iterator[Recipe]:
    """Yields a recipe for each source of an nvcc call, unless a flag that decides what compiles cannot be copied."""
    line = re.sub(r"(^| )(-[IDU]) ", r"\1\2", shlex.join(command.words))
    if UNKNOWN in line or re.search(r" --?(include|pre-include|isystem|optf|options-file|rdc|dc|std )", line):
        return
    words = shlex.split(line)
    folders = (command.path_of(word[2:]) for word in words if word.startswith("-I"))
    include = tuple(folder for folder in folders if not folder.startswith(".."))
    flags = tuple(word for word in words if _DECIDES_WHAT_COMPILES.match(word))
    for source in (source for source in command.cuda_sources if source in files):
        yield Recipe(sources=(literal(source),), include=include, flags=flags, libs=("thrust",))


def _obstacle(run: DryRun, path: str) -> Problem | None:
    if run.errors:
        return Problem(
            f"make would stop with: {run.errors[0].strip().rstrip('.')}. Set what it asks for in `command`.", path
        )
    if all({"-ptx", "--ptx"}.intersection(command.words) for command in run.compiles):
        return Problem("the build makes only PTX, and a job passes only with machine code.", path)
    return fixed_toolkit.obstacle_in(" ".join(command.words[0] for command in run.compiles), path)
