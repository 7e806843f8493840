"""For a conftest.py to import."""

import pytest

from tests.support.github.hub import GitHub


@pytest.fixture
def github():
    with GitHub() as hub:
        yield hub


@pytest.fixture
def pull(github):
    """By a writer, from a branch of the repository. It changes the inputs of gemm-sm_80 and gemm-sm_90a."""
    return github.open_pull()
