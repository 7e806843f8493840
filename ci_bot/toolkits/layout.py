"""Arranges NVIDIA's Python packages as an installed toolkit, which is what make, CMake and PyTorch look for.

The packages are made for running programs, and lack three things that a build needs: the folder `lib64`, names such as
`libcublas.so` that `-lcublas` looks for, and the *stubs*. A stub is a library with the driver's functions and no code,
which lets a program link with `-lcuda` on a machine that has no driver.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ci_bot.errors import EnvironmentFault, quoted


class _Stub(NamedTuple):
    library: str
    headers: tuple[str, ...]
    function_name: str
    #: What every function returns. It is the library's own code for "there is no driver".
    error: int


_STUBS = (
    _Stub("libcuda.so", ("cuda.h", "cudaProfiler.h", "cudaGL.h", "cudaEGL.h"), r"\bcu[A-Z]\w*", 34),
    _Stub("libnvidia-ml.so", ("nvml.h",), r"\bnvml[A-Z]\w*(?=\s*\()|\bnvml[A-Z]\w*_v\d+\b", 9),
)
# With per-thread default streams, cuda.h appends one of these to a function's name.
_STREAM_SUFFIX = re.compile(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)")


def arrange(packages: Iterable[Path], home: Path, host_compiler: str | None) -> None:
    """Fills `home` with hard links to the packages' files. Without a host compiler, it gets no stubs."""
    for folder in (folder for package in packages for folder in sorted(package.glob("nvidia/*/"))):
        shutil.copytree(folder, home, copy_function=_link, dirs_exist_ok=True)
    (home / "lib64").symlink_to("lib")
    for library in sorted((home / "lib").glob("*.so.*")):
        if not (plain := library.with_name(library.name.partition(".so.")[0] + ".so")).exists():
            plain.symlink_to(library.name)
    if host_compiler:
        (home / "lib/stubs").mkdir(exist_ok=True)
        for stub in _STUBS:
            _write_stub(stub, home, host_compiler)


def _link(source: str, target: str) -> None:
    # Several packages can hold the same file, such as an empty `__init__.py`.
    if not os.path.lexists(target):
        os.link(source, target)


def _write_stub(stub: _Stub, home: Path, host_compiler: str) -> None:
    """The stub is called `NAME.so`, but a program that links it asks for `NAME.so.1`, and so loads the real driver."""
    headers = [home / "include" / name for name in stub.headers]
    text = "".join(header.read_text(errors="replace") for header in headers if header.is_file())
    names = {*re.findall(stub.function_name, text)}
    names.update(f"{name}_{suffix.lower()}" for suffix, name in _STREAM_SUFFIX.findall(text))
    aliases = "".join(f'int {name}(void) __attribute__((alias("stub")));\n' for name in sorted(names))
    source = f"static int stub(void) {{ return {stub.error}; }}\n{aliases}"
    flags = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{stub.library}.1", "-o", f"lib/stubs/{stub.library}"]
    done = subprocess.run([host_compiler, *flags, "-xc", "-"], cwd=home, input=source.encode(), capture_output=True)
    if done.returncode:
        raise EnvironmentFault(
            f"{host_compiler} could not make {stub.library}: {quoted(os.fsdecode(done.stderr), 300)}"
        )
