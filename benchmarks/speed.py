"""Measures how well `bench` tells a slowdown from noise, and what it costs. It needs a GPU of 9.0, and nvcc.

    python -m benchmarks.speed [--same N] [--planted N]

Each comparison is one `ci-bot local "/bot run"` on a copy of examples/speed, whose `max_slowdown` is 2%. The change
adds a kernel that is never launched, with another constant each time, so that no result is reused. A planted change
also has `four-percent.patch`. The cost is the job's whole time, as a ratio to its command run alone just before.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import CI_BOT, spread, timed

EXAMPLE = Path(__file__).parents[1] / "examples/speed"
PLANTED = "activate(float*)"


@dataclass(frozen=True)
class OneComparison:
    gate: str
    rounds: int
    cost: float
    blamed: frozenset[str]
    #: For each shape of 10 µs or more, its kernel and how much slower it is, in percent.
    changes: list[tuple[str, float]]


def git(folder: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def compare(folder: Path, library: Path, number: int, *, is_planted: bool) -> OneComparison:
    git(folder, "checkout", ".")
    if is_planted:
        git(folder, "apply", "patches/four-percent.patch")
    with (folder / "layer.cu").open("a") as source:
        source.write(f"__global__ void never_launched(int* x) {{ *x = {number}; }}\n")
    alone = timed(["python3", "benchmark.py", library], folder).seconds
    done = subprocess.run([*CI_BOT, "local", "/bot run", "--json"], cwd=folder, capture_output=True, check=False)
    run = max((folder / ".ci-bot/runs").iterdir(), key=lambda path: int(path.name))
    (job,) = (each for each in json.loads((run / "jobs.json").read_text())["jobs"] if each["name"].startswith("speed"))
    data = json.loads((run / "out/speed-sm_90/bench.json").read_text())
    long_shapes = [row for row in data["kernels"] if row["shape"] and row["base_ns"] >= 10_000]
    return OneComparison(
        gate=json.loads(done.stdout)["gate"]["state"],
        rounds=len(data["runs"]) // 2,
        cost=(job["completed_at"] - job["started_at"]) / alone,
        blamed=frozenset(row.get("name", "total") for row in (*data["kernels"], data["total"]) if row["verdict"]),
        changes=[(row["name"], 100 * (row["ratio"] - 1)) for row in long_shapes],
    )


def show(title: str, comparisons: list[OneComparison]) -> None:
    changes = [change for each in comparisons for change in each.changes]
    print(f"{title}, {len(comparisons)} comparisons")
    print(f"  gate           {dict(Counter(each.gate for each in comparisons))}")
    print(f"  blamed         {dict(Counter(name for each in comparisons for name in each.blamed)) or 'nothing'}")
    print(f"  activate       {spread([percent for name, percent in changes if name == PLANTED], '%')}")
    print(f"  other kernels  {spread([percent for name, percent in changes if name != PLANTED], '%')}")
    print(f"  rounds         {dict(sorted(Counter(each.rounds for each in comparisons).items()))}")
    print(f"  cost           {spread([each.cost for each in comparisons], 'x')}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--same", type=int, default=20)
    parser.add_argument("--planted", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, library = shutil.copytree(EXAMPLE, Path(scratch, "speed")), Path(scratch, "liblayer.so")
        for arguments in (["init"], ["add", "."], ["commit", "--message", "Add the example"]):
            git(folder, *arguments)
        timed(["nvcc", "-shared", "-Xcompiler", "-fPIC", "-arch=sm_90", "layer.cu", "-o", library], folder)
        for title, count, is_planted in (("Nothing timed differs", args.same, False), ("Planted", args.planted, True)):
            if count:
                show(title, [compare(folder, library, number, is_planted=is_planted) for number in range(count)])


if __name__ == "__main__":
    main()
