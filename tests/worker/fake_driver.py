"""Builds `fake_driver.cpp`, and gives the variables under which a process finds it in place of the CUDA driver."""

import subprocess
from pathlib import Path


def build_fake_driver(folder):
    source = Path(__file__).with_suffix(".cpp")
    subprocess.run(["g++", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return folder


class FakeDriver:
    def __init__(self, library_folder, scratch):
        self.trouble, self._loads = scratch / "trouble", scratch / "loads"
        self.env = {
            "LD_LIBRARY_PATH": str(library_folder),
            "FAKE_GPUS": "90",
            "FAKE_CUDA": "13000",
            "FAKE_TROUBLE": str(self.trouble),
            "FAKE_LOADS": str(self._loads),
        }

    @property
    def cubins_loaded(self):
        return len(self._loads.read_text().splitlines()) if self._loads.exists() else 0
