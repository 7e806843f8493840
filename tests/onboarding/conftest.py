import pytest


@pytest.fixture
def no_toolkit(monkeypatch):
    monkeypatch.setenv("CUDA_HOME", "/nonexistent")
