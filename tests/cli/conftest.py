from tests.binaries.conftest import folder

__all__ = ["folder"]
