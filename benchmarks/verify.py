"""Times `ci-bot verify` against a script of standard tools, on the cubins of a wheel such as flashinfer-cubin.

python -m benchmarks.verify WHEEL
"""

import argparse
import json
import shutil
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

from benchmarks.timing import CI_BOT, compare, spread, timed
from tests.binaries.cuobjdump import CUOBJDUMP

ARCHIVES = 1000
# The script to compare with. It uses every core, and starts as few processes as it can: tar and cuobjdump take only one
# file at a time.
PEER = f"""
ls | grep zst$ | xargs -P "$(nproc)" -n 50 sh -ec '
  for archive; do tar --zstd -xf "$archive" -C ../peer; done
  cd ../peer; cubins=$(echo "$@" | sed s/.tar.zst//g)
  sha256sum $cubins
  for cubin in $cubins; do "{CUOBJDUMP}" -res-usage "$cubin"; done
' sh > /dev/null
"""


def prepare(wheel: Path, work: Path) -> None:
    """Fills the folder `one` with archives from all over the wheel and their manifest, and `ten` with ten copies."""
    for name in ("cubins", "peer"):
        (work / name).mkdir()
    with zipfile.ZipFile(wheel) as zipped:
        names = sorted({Path(name).name: name for name in zipped.namelist() if name.endswith(".cubin")}.values())
        if len(names) < ARCHIVES:
            sys.exit(f"{wheel} has {len(names)} cubins, and this needs {ARCHIVES}.")
        for name in (names[index * len(names) // ARCHIVES] for index in range(ARCHIVES)):
            (work / "cubins" / Path(name).name).write_bytes(zipped.read(name))
    timed([*CI_BOT, "pack", "cubins", "--out", "one"], work)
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
        one, ten = (partial(timed, [*CI_BOT, "verify", name], work) for name in ("one", "ten"))
        peer = partial(timed, ["sh", "-c", PEER], work / "one")
        compare(f"{ARCHIVES} archives against tar, sha256sum and cuobjdump (aim: 5x or more)", one, peer, args.rounds)
        compare("The same against ten times as many (aim: 10x or less)", one, ten, args.rounds)
        # FlashInfer's lists of checksums name cubins that its wheel lacks, so exit status 1 is expected.
        whole = [
            "sh",
            "-c",
            '"$@" > report.json; test $? -le 1',
            "sh",
            *CI_BOT,
            "verify",
            args.wheel.resolve(),
            "--json",
        ]
        runs = [timed(whole, work) for _ in range(args.rounds)]
        images = len(json.loads((work / "report.json").read_bytes())["images"])
    print(f"The whole wheel, {images} images (aim: no process above 300 MB)")
    print(f"  time   {spread([run.seconds for run in runs], ' s')}")
    print(f"  peak   {spread([run.peak_bytes / 1e6 for run in runs], ' MB')}")


if __name__ == "__main__":
    main()
