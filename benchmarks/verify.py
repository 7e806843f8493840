"""`ci-bot verify` against the tools that people would script, on the cubins of a wheel such as flashinfer-cubin.

python -m benchmarks.verify WHEEL
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from tests.binaries.cuobjdump import CUOBJDUMP

ARCHIVES = 1000
CI_BOT = [sys.executable, "-m", "ci_bot"]
# On every core, and with as few processes as the tools allow: tar and cuobjdump take one file at a time.
PEER = f"""
cd "$1" && ls | grep zst$ | xargs -P "$(nproc)" -n 50 sh -ec '
  for archive; do tar --zstd -xf "$archive" -C ../peer; done
  cd ../peer; cubins=$(echo "$@" | sed s/.tar.zst//g)
  sha256sum $cubins
  for cubin in $cubins; do "{CUOBJDUMP}" -res-usage "$cubin"; done
' sh
"""


def measure(command: list[object], statuses: tuple[int, ...] = (0,)) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    start = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in statuses:
        sys.exit(f"{command} gave exit status {child.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def prepare(wheel: Path, work: Path) -> None:
    """`one` gets archives of cubins from all over the wheel, with their manifest; `ten` gets ten copies of it."""
    for name in ("cubins", "peer"):
        (work / name).mkdir()
    with zipfile.ZipFile(wheel) as zipped:
        names = sorted({Path(name).name: name for name in zipped.namelist() if name.endswith(".cubin")}.values())
        if len(names) < ARCHIVES:
            sys.exit(f"{wheel} has {len(names)} cubins, and this needs {ARCHIVES}.")
        for name in (names[index * len(names) // ARCHIVES] for index in range(ARCHIVES)):
            (work / "cubins" / Path(name).name).write_bytes(zipped.read(name))
    measure([*CI_BOT, "pack", work / "cubins", "--out", work / "one"])
    for copy in range(10):
        shutil.copytree(work / "one", work / "ten" / str(copy))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        prepare(args.wheel, work)
        rounds = [
            {
                "peer": measure(["sh", "-c", PEER, "sh", work / "one"]),
                "archives": measure([*CI_BOT, "verify", work / "one", "--json"]),
                "ten times as many": measure([*CI_BOT, "verify", work / "ten", "--json"]),
                # FlashInfer's lists name cubins that its wheel lacks, which is exit status 1.
                "the whole wheel": measure([*CI_BOT, "verify", args.wheel, "--json"], (0, 1)),
            }
            for _ in range(args.rounds)
        ]
    median = {}
    for name in rounds[0]:
        seconds, megabytes = zip(*(each[name] for each in rounds), strict=True)
        median[name] = statistics.median(seconds)
        print(f"{name:18} {median[name]:6.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), {max(megabytes):.0f} MB")
    print(f"{ARCHIVES} archives: {median['peer'] / median['archives']:.1f}x as fast as the peer (aim: 5x or more)")
    print(f"ten times as many: {median['ten times as many'] / median['archives']:.1f}x as long (aim: 10x or less)")
    print(f"{len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
