import os
import time

import pytest

from ci_bot.toolkits.tools import ToolProvider


@pytest.fixture(scope="session")
def tools_of(fake_toolkit):
    def provider(cache, **machine):
        env = {**os.environ, "CUDA_HOME": str(fake_toolkit), **machine}
        return ToolProvider(env, env, cache, time.monotonic() + 600, print)

    return provider
