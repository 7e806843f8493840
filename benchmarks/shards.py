"""Runs a real pytest suite whole and in four shards, and compares the slowest shard with the whole.

    python -m benchmarks.shards [--rounds N] FOLDER [PYTEST ARGUMENT ...]

pytest runs in a copy of FOLDER, with this Python. The script fails unless the shards run each test exactly once.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from defusedxml.ElementTree import parse

from benchmarks.timing import CI_BOT, spread, timed

SHARDS = 4


def write_project(root: Path, suite: Path, arguments: list[str], results: Path) -> None:
    """Each job leaves its JUnit XML and its times in a new folder under `results`, in the folder of its target."""
    shutil.copytree(suite, root, ignore=shutil.ignore_patterns(".git", "__pycache__"))
    pytest = shlex.join([sys.executable, "-m", "pytest", "-q", *arguments])

    def target(name: str, shards: int) -> dict[str, object]:
        test = f"""
            kept=$(mktemp -d {shlex.quote(str(results / name))}/XXXXXX)
            TIMEFORMAT="%R %U %S"
            {{ time {pytest} --junitxml "$kept/junit.xml" 2>&1; }} 2> "$kept/times"
        """
        return {"test": test, "gpus": 0, "shards": shards, "reuse": False}

    matrix = {"TORCH_CUDA_ARCH_LIST": "8.0", "targets": {"whole": target("whole", 1), "split": target("split", SHARDS)}}
    (root / "arch_matrix.yaml").write_text(json.dumps(matrix))
    commit = "git init -q && git add --all && git -c user.name=a -c user.email=a@example.invalid commit -qm Start"
    subprocess.run(["sh", "-c", commit], cwd=root, check=True)


def tests_in(folder: Path) -> Counter[tuple[str, str]]:
    cases = (case for report in folder.rglob("junit.xml") for case in parse(report).iter("testcase"))
    return Counter((case.get("classname"), case.get("name")) for case in cases)


def slowest_in(folder: Path) -> tuple[float, float]:
    """The longest time of any job, and the longest CPU time."""
    times = [[float(word) for word in file.read_text().split()] for file in folder.rglob("times")]
    return max(real for real, _, _ in times), max(user + system for _, user, system in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("folder", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        root, results = Path(folder, "project"), Path(folder, "results")
        whole, split = results / "whole", results / "split"
        write_project(root, options.folder, options.arguments, results)
        for _ in range(options.rounds):
            shutil.rmtree(results, ignore_errors=True)
            whole.mkdir(parents=True)
            split.mkdir()
            timed([*CI_BOT, "local", "/bot run --disable-reuse-test"], root)
            if (tests := tests_in(whole)) != tests_in(split):
                sys.exit(
                    f"The shards did not run each test once: {(tests - tests_in(split)) + (tests_in(split) - tests)}"
                )
            rounds.append((slowest_in(whole), slowest_in(split)))
        sizes = sorted(tests_in(shard).total() for shard in split.iterdir())
    print(f"{tests.total()} tests, each run once by shards of {sizes}")
    for column, title in enumerate(("time", "CPU time")):
        pairs = [(all_tests[column], shard[column]) for all_tests, shard in rounds]
        print(f"  {title}")
        print(f"    whole          {spread([all_tests for all_tests, _ in pairs], ' s')}")
        print(f"    slowest shard  {spread([shard for _, shard in pairs], ' s')}")
        print(f"    ratio          {spread([shard / all_tests for all_tests, shard in pairs], '')}")
    print(f"  {options.rounds} rounds, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
