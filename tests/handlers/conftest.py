import pytest

from tests.support.github.fixtures import github, pull  # noqa: F401
from tests.support.github.hub import MATRIX_FILE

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
def two_targets(github):  # noqa: F811
    """A pull request that changes gemm-sm_90a, and leaves sort-sm_90a alone."""
    github.commit({MATRIX_FILE: TWO_TARGETS, "sort/sort.cu": "1"})
    return github.open_pull()


@pytest.fixture
def two_stages(github):  # noqa: F811
    """check-sm_80 and check-sm_90a test on GPUs what gemm-sm_80 and gemm-sm_90a build on a CPU."""
    github.commit({MATRIX_FILE: TWO_STAGES, "check": "1"})
    return github.open_pull()
