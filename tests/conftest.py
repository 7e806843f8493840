import os

import pytest

from tests.support.project import Project

pytest_plugins = ["tests.support.skips", "tests.support.github.fixtures"]

_INHERITED = ("CI_BOT_", "GITHUB_", "GIT_", "RUNNER_", "NVCC_", "TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "PYTEST_ADDOPTS")


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    """No test sees the developer's settings, cache or token, and none can reach a GitHub but its own."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(_INHERITED)]:
            patch.delenv(name)
        patch.setenv("CI_BOT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        patch.setenv("CI_BOT_TRACEBACK", "1")
        patch.setenv("GITHUB_API_URL", "http://127.0.0.1:9")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "Test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
