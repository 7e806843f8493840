"""The test server, and pull requests on it, for every test."""

import pytest

from tests.support.github.scene import MATRIX_FILE, GitHub

TWO_TARGETS = """\
TORCH_CUDA_ARCH_LIST: "9.0a"
tiers: {post-merge: "8.0;9.0a", nightly: "7.5;9.0a"}
targets:
  gemm: {sources: kernels/gemm.cu, inputs: kernels}
  sort: {sources: sort/sort.cu, inputs: sort}
"""
TWO_STAGES = """\
TORCH_CUDA_ARCH_LIST: "8.0;9.0a"
targets:
  gemm: {sources: kernels/gemm.cu, inputs: kernels}
  check: {needs: gemm, test: ./check, inputs: check}
"""


@pytest.fixture
def github():
    with GitHub() as github:
        yield github


@pytest.fixture
def pull(github):
    """By a writer, from a branch of the repository. It changes the inputs of gemm-sm_80 and gemm-sm_90a."""
    return github.open_pull()


@pytest.fixture
def two_targets(github):
    """A pull request that changes gemm-sm_90a, and leaves sort-sm_90a alone."""
    github.commit({MATRIX_FILE: TWO_TARGETS, "sort/sort.cu": "1"})
    return github.open_pull()


@pytest.fixture
def two_stages(github):
    """check-sm_80 and check-sm_90a test on GPUs what gemm-sm_80 and gemm-sm_90a build on a CPU."""
    github.commit({MATRIX_FILE: TWO_STAGES, "check": "1"})
    return github.open_pull()
