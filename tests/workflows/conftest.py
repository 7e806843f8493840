import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

import pytest

from tests.support.github.scene import GitHub
from tests.support.project import ROOT
from tests.workflows.act import WHEELS, Act
from tests.workflows.stand_ins import find_uv

_INSIDE = "ACT_TEST_UV_CACHE"
_UNSHARE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


@pytest.fixture(scope="session")
def uv_cache(tmp_path_factory):
    """A cache for uv, which the tests use when they install from the folder of wheels."""
    if not any(WHEELS.glob("*.whl")):
        pytest.skip("no folder of wheels: run `pip download --dest .tools/wheels -r requirements/dev.txt`")
    if not find_uv():
        pytest.skip("uv is not installed")
    return os.environ.get(_INSIDE) or tmp_path_factory.mktemp("uv-cache")


@pytest.fixture
def act(tmp_path, uv_cache):
    if _INSIDE not in os.environ:
        if not shutil.which("act"):
            pytest.skip("act is not on the PATH")
        if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
            pytest.skip("no network namespace can be made, and act calls out unless it is in one")
        yield uv_cache
        return
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with GitHub() as github:
        yield Act(github, tmp_path, uv_cache)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test that takes `act` runs in a pytest of its own, in a network namespace that has nothing but loopback."""
    if "act" not in pyfuncitem.fixturenames or _INSIDE in os.environ:
        return None
    base = pyfuncitem.funcargs["tmp_path"] / "inside"
    done = subprocess.run(
        [
            *_UNSHARE,
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            f"--basetemp={base}",
            pyfuncitem.nodeid,
        ],
        cwd=ROOT,
        env={**os.environ, _INSIDE: str(pyfuncitem.funcargs["uv_cache"]), "PYTEST_ADDOPTS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    if done.returncode or "1 passed" not in done.stdout:
        pytest.fail(done.stdout, pytrace=False)
    return True
