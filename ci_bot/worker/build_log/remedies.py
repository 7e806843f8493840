"""Says which key of the target mends a build's error, where one does."""

import re

from ci_bot.compile.diagnostics import missing_header
from ci_bot.compile.libraries import library_of
from ci_bot.compile.toolkit import DEFAULT_RELEASE
from ci_bot.model.recipe import INSTALLABLE_LIBRARIES, Library, Recipe

#: What shells, make, Python, PyTorch and CMake say on a machine without CUDA.
MISSING_TOOLKIT = re.compile(
    r"\bnvcc'?: (?:[Cc]ommand not found|not found|No such file or directory)|No such file or directory: '[^']*nvcc'"
    r"|CUDA_HOME environment variable is not set|No CMAKE_CUDA_COMPILER could be found|Specify CUDA_TOOLKIT_ROOT_DIR"
    r"|(?:Failed to|Could not|[Cc]annot) find [`']?nvcc|Could NOT find CUDA(?:Toolkit)?\b"
    r"|The CMAKE_CUDA_COMPILER: \S+ is not a full path|^\w*Error: .*\bnvcc (?:was |is )?not found"
)
_TOOLKIT_HEADERS = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda_fp16.h", "cuda_bf16.h", "nvrtc.h")
_MISSING_LIBRARY = re.compile(r"(?:cannot find|unable to find library) -l:?(?:lib)?(\w+)|\bCUDA::(\w+) but the target")


def remedy_for(message: str, recipe: Recipe) -> str:
    # An error that names no file starts with the program's name.
    header = missing_header(message.removeprefix("cc1plus: ").removeprefix("<command-line>: ")) or ""
    linked = _MISSING_LIBRARY.search(message)
    name = (linked[1] or linked[2]) if linked else ""
    if library := _installable(header, name):
        if library in recipe.libs:
            return f"The target has `libs: [{library}]`, so check that the build takes CUDA from `CUDA_HOME`."
        return f"Add `libs: [{library}]` to the target."
    if MISSING_TOOLKIT.search(message) or header in _TOOLKIT_HEADERS or name.startswith("cudart"):
        if recipe.toolkit:
            return "The target's `toolkit` is on `PATH` and in `CUDA_HOME`. Have the build take CUDA from there."
        return f'To give the job CUDA, add `toolkit: "{DEFAULT_RELEASE}"` to the target, or name another release.'
    return ""


def _installable(header: str, linked_name: str) -> Library | None:
    """The library that has this header, or a file with this name, as cuBLAS has `cublasLt`."""
    of_header = library_of(header) if header else None
    return next((each for each in INSTALLABLE_LIBRARIES if each == of_header or linked_name.startswith(each)), None)
