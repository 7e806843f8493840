"""The variables that lead a job's commands to its toolkit."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from ci_bot.compile.toolkit import Toolkit


def toolkit_variables(toolkit: Toolkit, env: Mapping[str, str], *, with_headers: bool) -> dict[str, str]:
    """What to set on top of `env`. Each variable that a build tool prefers is set, so that none names another toolkit.

    nvcc finds the toolkit's headers by itself. `with_headers` lets the host compiler and CMake find them too.
    """
    variables = dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), str(toolkit.home))

    def put_first(name: str, *folders: Path) -> None:
        if existing := [str(folder) for folder in folders if folder.is_dir()]:
            variables[name] = os.pathsep.join(filter(None, [*existing, env.get(name)]))

    if toolkit.nvcc:
        variables["CUDACXX"] = str(toolkit.nvcc)
        # The folder can be /usr/bin or a conda environment's, where it would also change which Python the job gets.
        if Path(shutil.which("nvcc", path=env.get("PATH")) or os.devnull).resolve() != toolkit.nvcc:
            put_first("PATH", toolkit.nvcc.parent)
    if toolkit.home != Path("/usr"):
        folders = toolkit.library_folders
        for name in ("LIBRARY_PATH", "CMAKE_LIBRARY_PATH"):
            put_first(name, *folders, *(folder / "stubs" for folder in folders))
        put_first("LD_LIBRARY_PATH", *folders)
        for name in ("CPATH", "CMAKE_INCLUDE_PATH") if with_headers else ():
            put_first(name, *toolkit.include_folders[:1])
        # Build scripts expect NCCL in a folder of its own.
        if (toolkit.home / "include/nccl.h").is_file():
            variables |= {name: str(toolkit.home) for name in ("NCCL_HOME", "NCCL_ROOT") if name not in env}
    return variables
