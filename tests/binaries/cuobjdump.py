"""Reads a file with NVIDIA's cuobjdump. The tests and `benchmarks.verify_agreement` compare the bot with it."""

import re
import subprocess
import sysconfig
from pathlib import Path

TOOLKIT = Path(sysconfig.get_path("purelib"), "nvidia", "cu13")
CUOBJDUMP = TOOLKIT / "bin" / "cuobjdump"

# Only a kernel has parameters, which live in constant bank 0. That tells it from a device function.
_KERNEL = re.compile(r"Function (\S+):\n\s+REG:(\d+) STACK:(\w+) SHARED:(\d+) .*CONSTANT\[0\]")


def _output(flag, path):
    return subprocess.run([CUOBJDUMP, flag, path], capture_output=True, text=True, check=False).stdout


def cuobjdump_images(path):
    """For each cubin, its architecture and its kernels' sorted (name, registers, shared bytes, stack bytes)."""
    first, *entries = _output("-res-usage", path).split("Fatbin ")
    cubins = [(re.search(r"arch = (\w+)", entry)[1], entry) for entry in entries if entry.startswith("elf code")]
    if "Resource usage" in first:
        cubins = [(re.search(r"\.(sm_\w+)\.cubin$", _output("-lelf", path).strip())[1], first)]
    return [(arch, tuple(sorted(_kernels(text)))) for arch, text in cubins]


def _kernels(text):
    for name, registers, stack, shared in _KERNEL.findall(text):
        yield name, int(registers), int(shared), int(stack) if stack.isdigit() else None
