"""Times `ci-bot plan` for 256 jobs of 16 targets, in repositories of growing size.

    python -m benchmarks.plan

It is compared with the time that git itself needs to snapshot and list the same files, which no planner can avoid.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.timing import CI_BOT, spread, timed

SIZES = (10_000, 100_000)
ROUNDS = 5
TARGETS = 16
ARCHS = "7.5;8.0;8.6;8.7;8.9;9.0;9.0a;10.0;10.0a;10.0f;10.3;11.0;12.0;12.0a;12.0f;12.1"
PEER = ["sh", "-c", "git add --all && git ls-tree -r -z $(git write-tree) > /dev/null"]


def write_project(root: Path, files: int) -> None:
    """Writes the slowest case: every target has a different set of inputs, and each set is most of the files."""
    for number in range(files):
        folder = root / f"part{number % TARGETS}/group{number // 800}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.{'cu' if number < 10 * TARGETS else 'cuh'}").write_text(f"// {number % 100}\n")
    targets = {
        f"part{number}": {"sources": f"part{number}/**/*.cu", "inputs": ["**", f"!part{(number + 1) % TARGETS}/**"]}
        for number in range(TARGETS)
    }
    matrix = {"TORCH_CUDA_ARCH_LIST": ARCHS, "ignore": ["docs", "**/*.md"], "targets": targets}
    (root / "arch_matrix.yaml").write_text(json.dumps(matrix))
    commit = "git init -q && git add --all && git -c user.name=a -c user.email=a@example.invalid commit -qm Start"
    subprocess.run(["sh", "-c", commit], cwd=root, check=True)


def main() -> None:
    for files in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            root, command = Path(folder), [*CI_BOT, "plan", "--json"]
            write_project(root, files)
            jobs = len(json.loads(timed(command, root).stdout)["jobs"])
            pairs = [(timed(command, root), timed(PEER, root)) for _ in range(ROUNDS)]
        print(f"{jobs} jobs over {files:,} files")
        print(f"  ours   {spread([ours.seconds for ours, _ in pairs], ' s')}")
        print(f"  CPU    {spread([ours.cpu_seconds for ours, _ in pairs], ' s')}")
        print(f"  peak   {max(ours.peak_bytes for ours, _ in pairs) / 1e6:.0f} MB")
        print(f"  ratio  {spread([ours.seconds / peer.seconds for ours, peer in pairs], 'x')} of git's own time")
        print(f"  load average {os.getloadavg()[0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
