"""Finds the CUDA toolkit, and asks its compilers what they can build."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ci_bot.errors import EnvironmentFault, InputError, quoted
from ci_bot.machine.processes import ProcessGroup
from ci_bot.model.arch import TOOLKIT_ARCHS, Arch
from ci_bot.model.recipe import CompilerName

INSTALL = 'Run `pip install ".[cuda]"` in a clone of gpu-ci-bot, or set CUDA_HOME to a CUDA toolkit.'

#: The release of the `[cuda]` extra. It is the oldest one that works with glibc 2.42 and later.
DEFAULT_RELEASE = "13.2"

Release = tuple[int, int]

_SYSTEM_HOMES = (Path("/usr/local/cuda"), Path("/opt/cuda"), Path("/usr"))
_LIBRARY_FOLDERS = ("lib64", "lib", "targets/*/lib", "lib/*-linux-gnu")
#: The first CUDA release that takes each suffix of an architecture, as in sm_90a and sm_100f.
_FIRST_WITH_SUFFIX = {"": (0, 0), "a": (12, 0), "f": (12, 9)}
_QUERY_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class CompilerAbilities:
    """A compiler's CUDA release, and the architectures that it can build."""

    release: Release
    #: The architectures as numbers, such as 90 for sm_90.
    numbers: frozenset[int]

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.release)

    def builds(self, arch: Arch) -> bool:
        return arch.number in self.numbers and self.release >= _FIRST_WITH_SUFFIX[arch.suffix]

    def require(self, archs: Iterable[Arch]) -> None:
        """Raises an error for the first architecture that this compiler cannot build, and names a release that can."""
        arch = next((Arch(arch.number, arch.suffix) for arch in archs if not self.builds(arch)), None)
        if arch is None:
            return
        first, last = Arch(min(self.numbers)), Arch(max(self.numbers))
        why = ""
        if arch < first:
            why = f": it starts at {first}"
        elif arch.number > last.number:
            why = f": it ends at {last}"
        able = [known for known in _KNOWN_RELEASES if known.builds(arch)]
        newer = [known for known in able if known.release > self.release]
        other = f"CUDA {(newer[0] if newer else able[-1]).version}" if able else "a newer CUDA"
        raise InputError(f"CUDA {self.version} cannot build {arch}{why}. Remove {arch} from the list, or use {other}.")


def _release(text: str) -> Release:
    major, minor = text.split(".")
    return int(major), int(minor)


_KNOWN_RELEASES = [CompilerAbilities(_release(version), numbers) for version, numbers in TOOLKIT_ARCHS.items()]


@dataclass(frozen=True)
class Toolkit:
    """An installed CUDA toolkit: a folder with nvcc, NVRTC or both."""

    home: Path
    nvcc: Path | None
    nvrtc: Path | None

    @property
    def version(self) -> str:
        """The CUDA release, such as "13.0"."""
        return self.abilities("nvcc" if self.nvcc else "nvrtc").version

    @property
    def include_folders(self) -> list[Path]:
        """The folders of the toolkit's own headers. nvcc searches them by itself, but NVRTC must be told."""
        for folder in (self.home / "include", *sorted(self.home.glob("targets/*/include"))):
            if (folder / "cuda_fp16.h").is_file():
                return [folder, folder / "cccl"]
        return []

    @property
    def library_folders(self) -> list[Path]:
        """The folders of the toolkit's libraries, without those that are only another name for one of them."""
        folders = (folder for pattern in _LIBRARY_FOLDERS for folder in sorted(self.home.glob(f"{pattern}/")))
        return list({folder.resolve(): folder for folder in reversed(list(folders))}.values())[::-1]

    def path_of(self, compiler: CompilerName) -> Path:
        if path := self.nvcc if compiler == "nvcc" else self.nvrtc:
            return path
        missing = "bin/nvcc" if compiler == "nvcc" else "libnvrtc.so"
        raise EnvironmentFault(f"the CUDA toolkit in {self.home} has no {missing}. {INSTALL}")

    def abilities(self, compiler: CompilerName) -> CompilerAbilities:
        return (_ask_nvcc if compiler == "nvcc" else _ask_nvrtc)(self.path_of(compiler))

    def program(self, name: str, environ: Mapping[str, str]) -> Path:
        """Finds a program that works on any toolkit's output, such as nvdisasm. This toolkit's copy comes first."""
        folders = [home / "bin" for home in (self.home, *installed_by_pip("cu13"))]
        if found := shutil.which(name, path=os.pathsep.join([*map(str, folders), *os.get_exec_path(environ)])):
            return Path(found)
        raise EnvironmentFault(f"{name} is neither in {self.home / 'bin'} nor on the PATH. {INSTALL}")


def find_toolkit(environ: Mapping[str, str]) -> Toolkit:
    """The toolkit in CUDA_HOME if that is set, or else the one that the `[cuda]` extra installed, or the system's."""
    if named := environ.get("CUDA_HOME", "").strip():
        toolkit = toolkit_in(Path(named).absolute())
        if toolkit.nvcc or toolkit.nvrtc:
            return toolkit
        raise EnvironmentFault(
            f"CUDA_HOME is {quoted(named, 200)}, which has neither bin/nvcc nor libnvrtc.so. "
            'Point it at a CUDA toolkit, or unset it and run `pip install ".[cuda]"` in a clone of gpu-ci-bot.'
        )
    # A toolkit with nvcc is preferred. PyTorch also installs NVRTC from PyPI, and that must not hide a complete toolkit
    # on the system.
    without_nvcc = None
    for toolkit in map(toolkit_in, _candidate_homes(environ)):
        if toolkit.nvcc:
            return _without_wrapper(toolkit, toolkit.nvcc)
        if toolkit.nvrtc:
            without_nvcc = without_nvcc or toolkit
    if without_nvcc:
        return without_nvcc
    raise EnvironmentFault(f"there is no CUDA toolkit on this machine. {INSTALL}")


def toolkits_of_release(release: str, environ: Mapping[str, str]) -> Iterator[Toolkit]:
    """This machine's toolkits that have an nvcc of the release, such as "13.0". The one in CUDA_HOME comes first."""
    named = [Path(home).absolute()] if (home := environ.get("CUDA_HOME", "").strip()) else []
    for toolkit in map(toolkit_in, [*named, *_candidate_homes(environ), Path(f"/usr/local/cuda-{release}")]):
        # A broken toolkit is no reason to fail, as long as another one has the release.
        with suppress(EnvironmentFault):
            if toolkit.nvcc and toolkit.version == release:
                yield _without_wrapper(toolkit, toolkit.nvcc)


def _without_wrapper(toolkit: Toolkit, nvcc: Path) -> Toolkit:
    """If there are no headers beside an nvcc, it is a wrapper script. This asks it where the real toolkit is."""
    return toolkit if toolkit.include_folders else _toolkit_behind(nvcc) or toolkit


def installed_by_pip(name: str) -> list[Path]:
    """The folders `nvidia/NAME` among this Python's packages."""
    spec = importlib.util.find_spec("nvidia")
    folders = [Path(folder, name) for folder in (spec and spec.submodule_search_locations) or ()]
    return [folder for folder in folders if folder.is_dir()]


def _candidate_homes(environ: Mapping[str, str]) -> Iterator[Path]:
    yield from installed_by_pip("cu13")
    for folder in os.get_exec_path(environ):
        # A link called nvcc may lead into a toolkit, but it may also lead to ccache.
        if (found := shutil.which("nvcc", path=folder)) and (real := Path(found).resolve()).name == "nvcc":
            yield real.parent.parent
    yield from _SYSTEM_HOMES


def toolkit_in(home: Path) -> Toolkit:
    nvcc = home / "bin/nvcc"
    libraries = (path for folder in _LIBRARY_FOLDERS for path in sorted(home.glob(f"{folder}/libnvrtc.so*")))
    nvrtc = next((path.resolve() for path in libraries if path.is_file()), None)
    # Links are resolved, because nvcc looks for its other programs beside the path that it was called by.
    return Toolkit(home, nvcc.resolve() if shutil.which(nvcc) else None, nvrtc)


@cache
def _toolkit_behind(nvcc: Path) -> Toolkit | None:
    """The toolkit that a wrapper script calls. The script stays in use as that toolkit's nvcc."""
    top = re.search(r"^#\$ TOP=(.+)$", _run_queries(nvcc, "--dryrun -E -x=cu /dev/null"), re.MULTILINE)
    return replace(toolkit_in(Path(top[1]).resolve()), nvcc=nvcc) if top else None


def _run_queries(nvcc: Path, *questions: str) -> str:
    """Runs nvcc once with each string of arguments, and returns all the output, or the reason why it did not run."""
    # Flags from variables such as NVCC_APPEND_FLAGS could make these queries fail.
    env = {name: value for name, value in os.environ.items() if not name.startswith("NVCC_")}
    try:
        with ProcessGroup() as group:
            children = [
                group.start([nvcc, *question.split()], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                for question in questions
            ]
            return "".join(os.fsdecode(child.communicate(timeout=_QUERY_TIMEOUT_SECONDS)[0]) for child in children)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)


@cache
def _ask_nvcc(nvcc: Path) -> CompilerAbilities:
    output = _run_queries(nvcc, "--version", "--list-gpu-code")
    release, numbers = re.search(r"release (\d+\.\d+)", output), re.findall(r"^sm_(\d+)", output, re.MULTILINE)
    if not release or not numbers:
        raise EnvironmentFault(f"{nvcc} does not give its version and architectures: {quoted(output, 200)}. {INSTALL}")
    return CompilerAbilities(_release(release[1]), frozenset(map(int, numbers)))


@cache
def _ask_nvrtc(library: Path) -> CompilerAbilities:
    from ci_bot.compile.nvrtc_process import describe

    try:
        release, numbers = describe(library)
    except (OSError, AttributeError) as error:
        raise EnvironmentFault(f"NVRTC cannot be loaded: {error}. {INSTALL}") from None
    return CompilerAbilities(release, frozenset(numbers))
