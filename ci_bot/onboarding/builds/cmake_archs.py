"""Makes a CMake project build a job's architectures, or else finds out which ones it builds instead."""

import re
from collections.abc import Sequence

from ci_bot.model.image import Problem
from ci_bot.onboarding.builds import steering
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.scripts.arch_lists import ListKind, code_of_list, lists_in
from ci_bot.onboarding.scripts.arch_words import ARCH_FLAG, ARCH_VARIABLE, all_of, code_of_flags, uses_gencode
from ci_bot.onboarding.scripts.cmake import CMakeCall, cmake_calls
from ci_bot.onboarding.scripts.overrides import cmake_overrides
from ci_bot.onboarding.scripts.text import BuildScripts

_VARIABLE = "CMAKE_CUDA_ARCHITECTURES"
# CMake reads this file before each `project()`. It puts the job's list back whenever the project sets its own.
_KEEP_THE_LIST = [
    "mkdir -p out",
    "cat > out/keep-archs.cmake <<'END'",
    "function(keep_archs)",
    f'  set({_VARIABLE} "$ENV{{CUDAARCHS}}" PARENT_SCOPE)',
    "endfunction()",
    f"variable_watch({_VARIABLE} keep_archs)",
    "END",
]


def steer_cmake(build: ProjectBuild, scripts: BuildScripts) -> list[str]:
    """Returns more `-D` arguments. It notes in `build` the lines that must come first, and what stays fixed."""
    calls = [call for path in build.scripts for call in cmake_calls(scripts.code[path])]
    if own := _own_variables(build, calls):
        build.remedy = f"so the new target chooses the architectures with {', '.join(own)}."
        return [f'-D{name}="{value}"' for name, value in own.items()]
    _note_flags(build, scripts)
    return [] if build.fixed_archs or build.obstacle else _deal_with_overrides(build, scripts)


def _own_variables(build: ProjectBuild, calls: Sequence[CMakeCall]) -> dict[str, str]:
    """Returns a value for each arch variable that the project leaves to the command line."""
    assignments = [(call, *call.assignment) for call in calls if call.assignment]
    handed_on = {
        match[1]
        for _, name, values in assignments
        if name == _VARIABLE and (match := re.fullmatch(r"\$\{((?!CMAKE_)\w+)\}", "".join(values)))
    }
    tested = {word for call in calls for condition in call.conditions for word in condition.split()}
    never_set = (handed_on & tested) - {name for _, name, _ in assignments}
    found = dict.fromkeys(sorted(never_set), "$CUDAARCHS")
    for call, name, values in assignments:
        is_own = re.fullmatch(r"(?!CMAKE_|TORCH_)\w+", name) and ARCH_VARIABLE.search(name)
        default = ";".join(values)
        is_for_cuda = code_of_list(default) or re.search(r"CUDA|GPU|SM|COMPUTE", name, re.IGNORECASE)
        if not (is_own and is_for_cuda and call.yields_to_user(name)):
            continue
        if name in handed_on:
            found[name] = "$CUDAARCHS"
        elif name not in found:
            found[name] = steering.spelled_like(default)
            build.takes_suffix, build.makes_ptx = steering.has_suffix(default), False
    return found


def _note_flags(build: ProjectBuild, scripts: BuildScripts) -> None:
    """Looks only at flags that no condition guards, because the others may never be reached."""
    flagged = [
        (path, call)
        for path in build.scripts
        for call in cmake_calls(scripts.code[path])
        if not call.conditions and ARCH_FLAG.search(" ".join(call.arguments))
    ]
    flags = " ".join(word for _, call in flagged for word in call.arguments)
    if uses_gencode(flags):
        build.fixed_archs = steering.buildable(code_of_flags(flags).checkable)
        build.obstacle = steering.too_old(code_of_flags(flags), flagged[0][0], flagged[0][1].line)
    # The old module FindCUDA knows nothing of CMAKE_CUDA_ARCHITECTURES.
    elif flags or re.search(r"\bcuda_add_(library|executable)", scripts.joined(build.scripts), re.IGNORECASE):
        build.command.append(f"export {steering.LAST_ARCH_FLAG}")
        build.remedy, build.makes_ptx = steering.LAST_ARCH_REMEDY, True


def _deal_with_overrides(build: ProjectBuild, scripts: BuildScripts) -> list[str]:
    """A list that is sure to be used, and that can be built, is what the project ships. So the job checks that one."""
    overrides = [(path, call) for path in build.scripts for call in cmake_overrides(scripts.code[path])]
    sure = [(path, call) for path, call in overrides if not call.conditions]
    lists = (each for path in {path for path, _ in sure} for each in lists_in(path, scripts.code[path]))
    code = all_of(each.code for each in lists if each.kind == ListKind.STANDARD_VARIABLE)
    is_native = any("native" in call.arguments for _, call in sure)
    is_sure = bool(sure) and len(sure) == len(overrides)
    if is_sure and code.checkable and not is_native and code.archs == steering.buildable(code.archs):
        build.fixed_archs = code.checkable
    elif on_a_target := next(((path, call) for path, call in sure if not call.assignment), None):
        path, call = on_a_target
        needs_a_gpu = Problem("`native` needs a GPU. Leave the property to CMAKE_CUDA_ARCHITECTURES.", path, call.line)
        build.obstacle = needs_a_gpu if is_native else steering.too_old(code, path, call.line)
    elif any(call.assignment for _, call in overrides):
        build.command += _KEEP_THE_LIST
        build.remedy = "so the new target puts the job's list back, with out/keep-archs.cmake."
        return ['-DCMAKE_PROJECT_INCLUDE_BEFORE="$PWD/out/keep-archs.cmake"']
    return []
