import os
import subprocess
import zipfile

import pytest

from ci_bot.compile.toolkit import find_toolkit
from ci_bot.machine.gpu import find_gpus
from ci_bot.worker.launches.library import SOURCE
from tests.machine.watching import eventually
from tests.support.project import ROOT, kernel
from tests.worker.fake_driver import FakeDriver, build_fake_driver
from tests.worker.rig import Rig
from tests.worker.slurm import Slurm, why_no_slurm

WHEELS, FAKE_CUPTI = ROOT / ".tools/wheels", ROOT / "tests/worker/launches/fake_cupti.cpp"


@pytest.fixture
def rig(project, tmp_path):
    return Rig(project, tmp_path)


@pytest.fixture(scope="session")
def nvcc():
    return find_toolkit(os.environ).home / "bin/nvcc"


@pytest.fixture(scope="session")
def built(nvcc, tmp_path_factory):
    """One small kernel, compiled: the cubins under the keys "80" and "90", and the PTX under "ptx"."""
    folder = tmp_path_factory.mktemp("built")
    (folder / "k.cu").write_text(kernel())
    forms = {"80": ["-cubin", "-arch=sm_80"], "90": ["-cubin", "-arch=sm_90"], "ptx": ["-ptx", "-arch=compute_80"]}
    for name, flags in forms.items():
        subprocess.run([nvcc, *flags, "k.cu", "-o", name], cwd=folder, check=True)
    return {name: (folder / name).read_bytes() for name in forms}


@pytest.fixture(scope="session")
def _fake_library(tmp_path_factory):
    return build_fake_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def driver(_fake_library, tmp_path, monkeypatch):
    """Makes this a machine with one GPU of architecture 9.0."""
    fake = FakeDriver(_fake_library, tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in fake.env.items():
        monkeypatch.setenv(name, value)
    return fake


@pytest.fixture(scope="session")
def fake_toolkit(tmp_path_factory):
    """A folder for CUDA_HOME that has only CUPTI: NVIDIA's headers, and `fake_cupti.cpp` as its library."""
    if not (wheels := sorted(WHEELS.glob("nvidia_cuda_cupti-13.2.*"))):
        pytest.skip("`.ci/run` downloads CUPTI")
    folder = tmp_path_factory.mktemp("cupti")
    with zipfile.ZipFile(wheels[0]) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if "/include/" in name])
    home = folder / "nvidia/cu13"
    for name in ("lib", "bin"):
        (home / name).mkdir()
    # With an nvcc, it is the toolkit that comes before any real one.
    (home / "bin/nvcc").touch(0o755)
    includes = [f"-I{path}" for path in (home / "include", SOURCE.parent, *find_toolkit(os.environ).include_folders)]
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-Wno-deprecated-declarations", *includes]
    subprocess.run(["g++", *flags, FAKE_CUPTI, "-o", home / "lib/libcupti.so"], check=True)
    return home


@pytest.fixture(scope="session")
def gpu():
    """This machine's first real GPU. Without one, the test is skipped."""
    return (find_gpus(os.environ) or pytest.skip("this machine has no GPU"))[0]


@pytest.fixture(scope="session")
def _cluster(tmp_path_factory):
    if reason := why_no_slurm():
        pytest.skip(reason)
    with Slurm(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture
def slurm(_cluster, driver, monkeypatch):
    """Makes this the login node of a cluster, without a GPU of its own. The test must leave no job in the cluster."""
    for name, value in {**_cluster.env, "FAKE_GPUS": ""}.items():
        monkeypatch.setenv(name, value)
    yield _cluster
    is_free = eventually(lambda: not _cluster.jobs, seconds=20)
    _cluster.cancel_all()
    _cluster.set_open(True)
    assert is_free, "a job still waits in the cluster, or holds its node"
