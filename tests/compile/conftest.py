import pytest

from tests.compile.workshop import Workshop


@pytest.fixture
def nvrtc(tmp_path):
    return Workshop(tmp_path, compiler="nvrtc")


@pytest.fixture
def nvcc(tmp_path):
    return Workshop(tmp_path, compiler="nvcc")


@pytest.fixture(params=["nvrtc", "nvcc"])
def either(request):
    return request.getfixturevalue(request.param)
