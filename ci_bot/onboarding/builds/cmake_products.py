"""Works out the paths of the programs and libraries that a CMake project builds, where its scripts leave no doubt."""

import posixpath
import re
from collections.abc import Sequence

from ci_bot.onboarding.builds.cmake_reach import ReachedCall
from ci_bot.onboarding.scripts.cmake import CMakeCall, with_values

_MAX_PRODUCTS = 12
#: With any of these, a file may have another name or place, or GPU code may end up in a file that is not seen here.
_UNFORESEEABLE = re.compile(
    r"OUTPUT_(NAME|DIRECTORY|PATH)|POSTFIX|(\b|_LIBRARY_|_MODULE_)PREFIX\b|SUFFIX\b|BUILD_SHARED_LIBS|EXCLUDE_FROM_ALL"
    r"|SEPARABLE_COMPILATION|\bOBJECT\b|CUDA_\w+_COMPILATION|-rdc|relocatable-device-code"
    r"|(?i:\b(function|macro|cuda_compile\w*|add_custom_(command|target)|\w+_add_(module|library|executable))\s*\()"
)
_FILE_NAMES = {"SHARED": "lib{}.so", "MODULE": "lib{}.so"}
_MAKES_NO_FILE = {"INTERFACE", "IMPORTED", "ALIAS"}
_PLAIN_PATH = re.compile(r"\w[\w./+-]*")


def product_paths(reached: Sequence[ReachedCall], code: str, top: str) -> list[str]:
    """Returns the paths from the build tree, or none unless all are certain. `code` is the text of all the scripts."""
    folders = [each.call.arguments for each in reached if each.call.name == "add_subdirectory"]
    # A second argument gives the folder another place in the build tree.
    if _UNFORESEEABLE.search(code) or not all(_PLAIN_PATH.fullmatch(" ".join(each)) for each in folders):
        return []
    projects = [each.call.arguments[:1] for each in reached if each.call.name == "project"]
    values = dict.fromkeys(("PROJECT_NAME", "CMAKE_PROJECT_NAME"), "".join(projects[0])) if len(projects) == 1 else {}
    paths = []
    for each in reached:
        if each.call.name == "return":
            return []
        if each.call.name not in ("add_executable", "add_library") or _MAKES_NO_FILE.intersection(each.call.arguments):
            continue
        name = with_values("".join(each.call.arguments[:1]), values)
        folder, script = posixpath.split(posixpath.relpath(each.script, top or "."))
        file_name = _file_name(each.call, name)
        if each.doubt or script != "CMakeLists.txt" or not (file_name and _PLAIN_PATH.fullmatch(name)):
            return []
        paths.append(posixpath.join(folder, file_name))
    return paths if len(paths) <= _MAX_PRODUCTS else []


def _file_name(call: CMakeCall, name: str) -> str | None:
    if call.name == "add_executable":
        return name
    kind = "".join(call.arguments[1:2])
    # A variable there mostly holds the sources, but it can also hold the kind of library.
    may_be_a_kind = re.fullmatch(r"\$\{\w*\}", kind) and not re.search(r"S(OU)?RC|FILES", kind, re.IGNORECASE)
    return None if may_be_a_kind else _FILE_NAMES.get(kind, "lib{}.a").format(name)
