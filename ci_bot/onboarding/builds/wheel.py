"""Describes the build of a Python package with CUDA code, which pip runs."""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator

from ci_bot.model.image import Problem
from ci_bot.onboarding.builds import fixed_toolkit, steering
from ci_bot.onboarding.builds.libraries import FOR_PYTORCH, libraries_for
from ci_bot.onboarding.builds.project_build import ProjectBuild
from ci_bot.onboarding.builds.python_packages import ACTIVATE, name_of, torch_requirement, venv_lines, wants_older_torch
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.arch_lists import ListKind, lists_in
from ci_bot.onboarding.scripts.arch_words import ARCH_VARIABLE
from ci_bot.onboarding.scripts.overrides import assignments_of_the_list
from ci_bot.onboarding.scripts.text import BuildScripts
from ci_bot.onboarding.sources import headers_under, sources_named_in

_COMPILES_CUDA = re.compile(r"""CUDAExtension|\bnvcc\b|\.cu["']""")
_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+import|import\s+([\w., ]+))", re.MULTILINE)
_READS_VARIABLE = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[|env\w*\()\s*["'](\w+)["']([^\n]*)""")
# Unless FLASH_ATTENTION_FORCE_BUILD or its like is set, a setup.py downloads a released wheel, and the job would pass
# without building anything. Unless FORCE_CUDA or its like is, it builds for the CPU alone where it finds no GPU.
_SWITCH = re.compile(r"(\w+_)?(FORCE_(BUILD|CUDA|SOURCE)|BUILD_FROM_SOURCE|(USE|WITH|BUILD|ENABLE)_CUDA(_EXT)?)")
_NEGATED = re.compile(r"(^|_)(NO|SKIP|DISABLE|WITHOUT)_")
_EXPECTED_VALUE = re.compile(r"""(?:==|\bin\s*[\[({])\s*["'](?!0|false|off|no)(\w+)["']""", re.IGNORECASE)
_ASKS_FOR_THE_GPU = re.compile(r"\bcuda\.(get_device_capability|get_device_properties)\(")
_ASKS_IF_A_GPU = re.compile(r"\bcuda\.(is_available|device_count)\(")
_TORCH_REQUIREMENT = re.compile(r"""["'](torch\s*[<>=~][^"';]*)["']""")
#: The packages that a setup.py may import, by the names of their modules.
_IMPORTABLE = {
    **{name: name for name in ("numpy", "pybind11", "psutil", "requests", "cmake", "nanobind", "jinja2", "cffi")},
    **{name: name for name in ("setuptools_scm", "versioneer", "toml", "tomli", "torch", "tqdm")},
    "Cython": "cython",
    "skbuild": "scikit-build",
    "yaml": "pyyaml",
    "pkg_resources": "setuptools<80",
}
_DOWNLOADS = re.compile(r"(?s)\A(?=.*\.whl).*(urlretrieve|urlopen|requests\.get)")
_EXTENSION = "extension"
_ALWAYS = ("setuptools", "wheel", "packaging", "ninja")
# A hosted runner has no GPU, so PyTorch is told to answer as if the job's architecture were there.
_WITH_A_STAND_IN_GPU = """\
python - <<'END'
import os, runpy, sys, types, torch, torch.utils.cpp_extension
major, minor = map(int, os.environ["CI_BOT_ARCH"].rstrip("af").split("."))
torch.cuda.is_available, torch.cuda.device_count, torch.cuda.current_device = lambda: True, lambda: 1, lambda: 0
torch.cuda.get_device_capability = lambda *_, **__: (major, minor)
torch.cuda.get_device_properties = lambda *_, **__: types.SimpleNamespace(major=major, minor=minor, name="none")
sys.argv = ["setup.py", *"{action}".split(), os.path.abspath("dist")]
os.chdir({folder!r})
runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")
END"""


def wheel_build(
    files: ProjectFiles, scripts: BuildScripts, folder: str, cmake: ProjectBuild | None
) -> ProjectBuild | None:
    """Returns the build of the package in `folder`, if it compiles CUDA. `cmake` is the CMake project there, if any."""
    setup, pyproject = (posixpath.join(folder, name) for name in ("setup.py", "pyproject.toml"))
    code = _with_own_imports(files, scripts, setup)
    requires = _build_requirements(files, pyproject)
    drives_cmake = re.search(r"cmake|skbuild|scikit.build", " ".join([code, *requires]), re.IGNORECASE)
    if cmake and drives_cmake and "CUDAExtension" not in code:
        if not re.search(r"\b(Torch|pybind11|nanobind|SKBUILD)", scripts.joined(cmake.scripts)):
            return None
    elif _COMPILES_CUDA.search(code):
        cmake = None
    else:
        return None
    imported = [_IMPORTABLE[module] for module in _imports(code) if module in _IMPORTABLE]
    packages = [*requires, *imported, *(["cmake"] if cmake else []), *_ALWAYS]
    entry, own = setup if setup in files else pyproject, [setup, pyproject, *(cmake.scripts if cmake else [])]
    text = f"{code}\n{scripts.joined(own[1:])}"
    uses_torch = "torch" in map(name_of, packages) or "find_package(Torch" in text
    build = ProjectBuild(
        "wheel",
        entry,
        own,
        cmake.sources if cmake else sources_named_in(files, folder, code),
        command=[],
        outputs=["dist/*.whl"],
        env=_switches(code),
        warnings=list(cmake.warnings) if cmake else [],
        libs=libraries_for(headers_under(files, folder), text, FOR_PYTORCH if uses_torch else ()),
    )
    if _DOWNLOADS.search(code) and "bdist_wheel" in code and all("CUDA" in name for name in build.env):
        # No switch against the download was found. Asking for the compiled modules alone goes around it.
        build.name, build.outputs, build.outputs_root = _EXTENSION, ["dist/**/*.so"], "dist"
    if uses_torch:
        asked = next(iter(_TORCH_REQUIREMENT.findall(text)), "torch")
        packages = [torch_requirement(asked), *packages, "numpy"]
        if wants_older_torch(asked):
            message = f"the project asks for {asked}, which is for CUDA 12 or older, so the target takes {packages[0]}."
            build.warnings.append(Problem(f"{message} To keep the older one, use a `container` that has it.", entry))
    build.setup = [*fixed_toolkit.link_lines(text), *venv_lines(packages)]
    build.command = [ACTIVATE, 'export MAX_JOBS="$(nproc)"', *_command(build, code, scripts.code.get(setup, ""))]
    return build


def _command(build: ProjectBuild, code: str, setup_code: str) -> Iterator[str]:
    """Yields the lines that build the wheel for the job's architectures, and notes in `build` how far it obeys them."""
    read = dict(reversed(_READS_VARIABLE.findall(code)))
    own_variables = [name for name in read if ARCH_VARIABLE.search(name) and _is_for_cuda(name)]
    for name in own_variables:
        default = read[name].partition(")")[0] if "," in read[name][:3] else read[name]
        spelling = steering.spelled_like(default) if re.search(r"\d", default) else _usual_spelling(name)
        yield f'export {name}="{spelling}"'
        build.takes_suffix, build.makes_ptx = steering.has_suffix(default), False
        build.remedy = f"so the new target chooses among them with {name}."
    is_overwritten = any(assignments_of_the_list("setup.py", setup_code))
    is_told = bool(own_variables) or ("TORCH_CUDA_ARCH_LIST" in read and not is_overwritten)
    asks_which = _ASKS_FOR_THE_GPU.search(code) and not is_told
    is_forced = any("CUDA" in name for name in build.env)
    lists = {each.kind: each.code for each in lists_in("setup.py", code)}
    if asks_which:
        build.takes_suffix = build.makes_ptx = False
    elif not is_told and (fixed := lists.get(ListKind.STANDARD_VARIABLE if is_overwritten else ListKind.FLAGS)):
        # Flags for GPUs that CUDA has dropped mostly stand under a test of the toolkit's version.
        build.fixed_archs = steering.buildable(fixed.checkable)
        build.obstacle = None if build.fixed_archs else steering.too_old(fixed, build.entry, None)
    elif not is_told and re.search(r"arch[= ]native", code):
        yield f"export {steering.LAST_ARCH_FLAG}"
        build.remedy = steering.LAST_ARCH_REMEDY
    action = "build_ext --build-lib" if build.name == _EXTENSION else "bdist_wheel --dist-dir"
    if asks_which or (
        _ASKS_IF_A_GPU.search(code) and not is_forced and not (is_told and _ASKS_FOR_THE_GPU.search(code))
    ):
        yield from _WITH_A_STAND_IN_GPU.format(folder=build.folder or ".", action=action).split("\n")
    elif build.name == _EXTENSION:
        yield f'(dist="$PWD/dist"; cd {shlex.quote(build.folder or ".")}; python setup.py {action} "$dist")'
    else:
        # The folder starts with `.`, because pip would take a bare name for a package to download.
        folder = shlex.quote(posixpath.dirname(f"./{build.entry}"))
        yield f"pip wheel {folder} --no-build-isolation --no-deps --verbose --wheel-dir dist"


def _is_for_cuda(variable: str) -> bool:
    return not re.search(r"TORCH_CUDA_ARCH_LIST|ROCM|HIP|AMD|CPU|^ARCH$|^CC$", variable)


def _usual_spelling(variable: str) -> str:
    return "$CI_BOT_ARCH" if variable.endswith("ARCH_LIST") else "$CI_BOT_SM"


def _switches(code: str) -> dict[str, str]:
    """Returns the variables that make setup.py compile its kernels, each with the value that it looks for."""
    return {
        name: expected[1] if (expected := _EXPECTED_VALUE.search(rest)) else "1"
        for name, rest in reversed(_READS_VARIABLE.findall(code))
        if _SWITCH.fullmatch(name) and not _NEGATED.search(name)
    }


def _imports(code: str) -> list[str]:
    named = (name.split() for found in _IMPORT.findall(code) for name in "".join(found).split(","))
    return list(dict.fromkeys(words[0].partition(".")[0] for words in named if words))


def _with_own_imports(files: ProjectFiles, scripts: BuildScripts, setup: str) -> str:
    """Returns the text of setup.py, followed by that of the project's modules for building that it imports."""
    code = scripts.code.get(setup, "")
    modules = (module.replace(".", "/") for module, _ in _IMPORT.findall(code) if re.search("build|setup", module))
    paths = (posixpath.join(posixpath.dirname(setup), f"{module}.py") for module in modules)
    return "\n".join([code, *(line for path in paths if path in files for _, line in files.code_lines(path))])


def _build_requirements(files: ProjectFiles, pyproject: str) -> list[str]:
    try:
        requires = tomllib.loads(files.text(pyproject))["build-system"]["requires"] if pyproject in files else []
    except (tomllib.TOMLDecodeError, KeyError, TypeError):
        return []
    requires = requires if isinstance(requires, list) else []
    return [each for each in requires if isinstance(each, str) and name_of(each) and not each.startswith("-")]
