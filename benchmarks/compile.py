"""Times `ci-bot build`, as a whole process, against a *peer*: usually the commands that a user would script instead.

    python -m benchmarks.compile [ROW ...] [--rounds N] [--kernels FOLDER] [--keep FOLDER]

Each ROW is one comparison. `warm` needs ccache 4 on the PATH. `one-arch` needs --kernels, a folder of .cu files such as
cupy-knn's. `warm` spends most of its time filling the caches, which is not timed. With --keep, they stay full for a
later run.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.compile_project import ARCHS, Project
from benchmarks.timing import Command, Timed, compare, spread, timed_together
from ci_bot.compile.toolkit import find_toolkit
from ci_bot.model.archlist import as_gencode

NVCC = find_toolkit(os.environ).path_of("nvcc")


def cubin_commands(sources: Sequence[str]) -> list[Command]:
    return [
        [
            NVCC,
            "-c",
            "-cubin",
            f"-arch={arch.sm}",
            "-Iinclude",
            source,
            "-o",
            f"peer/{Path(source).stem}_{arch.sm}.cubin",
        ]
        for source in sources
        for arch in ARCHS
    ]


def run_peer(project: Project, commands: Sequence[Command], at_once: int | None = None) -> Timed:
    """Times the commands that the bot is compared with, starting from an empty output folder."""
    shutil.rmtree(project.root / "peer", ignore_errors=True)
    (project.root / "peer").mkdir()
    return timed_together(commands, project.root, {"CCACHE_DIR": f"{project.cache}-of-ccache"}, at_once)


def nvrtc(project: Project, args: argparse.Namespace) -> None:
    # -fatbin skips the host code, as the bot does. A setup.py would use -c, which compiles the host code too.
    commands = [
        [NVCC, "-fatbin", "--threads=0", *as_gencode(ARCHS), "-Iinclude", source, "-o", f"peer/{Path(source).stem}"]
        for source in project.generate(12)
    ]
    ours = partial(project.build, "nvrtc", cold=True, expect=(84, 0))
    title = "Cold, NVRTC, 12 files x 7 architectures; peer: one `nvcc --threads` call per file"
    compare(title, ours, partial(run_peer, project, commands, at_once=1), args.rounds)


def nvcc(project: Project, args: argparse.Namespace) -> None:
    commands = cubin_commands(project.generate(12))
    ours = partial(project.build, "nvcc", cold=True, expect=(84, 0))
    title = "Cold, nvcc, 12 files x 7 architectures; peer: `nvcc -cubin` on every core"
    compare(title, ours, partial(run_peer, project, commands), args.rounds)


def warm(project: Project, args: argparse.Namespace) -> None:
    commands: list[Command] = [["ccache", *command] for command in cubin_commands(project.generate(60))]
    run_peer(project, commands)
    for compiler in ("nvcc", "nvrtc"):
        project.build(compiler, cold=False, expect=None)
        ours = partial(project.build, compiler, cold=False, expect=(0, 420))
        title = f"Warm, {compiler}, 420 cubins into an empty folder; peer: ccache on every core"
        compare(title, ours, partial(run_peer, project, commands), args.rounds)


def edit(project: Project, args: argparse.Namespace) -> None:
    project.generate(60)
    cold = partial(project.build, "nvrtc", cold=True, expect=(420, 0))
    cold()

    def edited() -> Timed:
        project.write({"include/rare.h": (project.root / "include/rare.h").read_text() + "// Edited.\n"})
        return project.build("nvrtc", cold=False, expect=(42, 378))

    compare("A header edited, NVRTC: 42 of 420 cubins compile; peer: our own cold build", edited, cold, args.rounds)


def one_arch(project: Project, args: argparse.Namespace) -> None:
    if not args.kernels:
        print("one-arch needs --kernels FOLDER.")
        return
    for folder in ("kernels", "include"):
        shutil.rmtree(project.root / folder, ignore_errors=True)
        shutil.copytree(args.kernels, project.root / folder)
    files = len(list(args.kernels.glob("*.cu")))
    for compiler in ("nvcc", "nvrtc"):
        one = partial(project.build, compiler, cold=True, expect=(files, 0), archs="9.0")
        seven = partial(project.build, compiler, cold=True, expect=(7 * files, 0))
        compare(f"Cold, {compiler}, {files} files for the one architecture asked; peer: seven", one, seven, args.rounds)


def scaling(project: Project, args: argparse.Namespace) -> None:
    medians = []
    for cubins in (420, 4200):
        project.generate(cubins // len(ARCHS))
        cold = project.build("nvrtc", cold=True, expect=(cubins, 0))
        runs = [project.build("nvrtc", cold=False, expect=(0, cubins)) for _ in range(args.rounds)]
        medians.append(statistics.median(run.seconds for run in runs))
        print(f"{cubins} cubins, NVRTC: warm {spread([run.seconds for run in runs], ' s')}, cold {cold.seconds:.1f} s")
        print(f"  largest process: warm {max(run.peak_bytes for run in runs) / 1e6:.0f} MB", end="")
        print(f", cold {cold.peak_bytes / 1e6:.0f} MB", flush=True)
    print(f"Ten times the cubins take {medians[1] / medians[0]:.1f} times as long, warm.")


ROWS = {row.__name__.replace("_", "-"): row for row in (nvrtc, nvcc, warm, edit, one_arch, scaling)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", metavar="ROW", nargs="*", help=f"{', '.join(ROWS)}; default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--kernels", type=Path)
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"unknown row {unknown[0]}")
    for name in args.rows or ROWS:
        with tempfile.TemporaryDirectory(prefix="ci-bot-benchmark-") as scratch:
            ROWS[name](Project(Path(args.keep or scratch, name).absolute()), args)


if __name__ == "__main__":
    main()
