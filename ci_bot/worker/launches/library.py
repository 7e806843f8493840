"""Compiles `recorder.c` on the machine that needs it, because the bot's package holds no binary."""

import logging
import platform
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_bot.errors import EnvironmentFault
from ci_bot.folders import remove_tree
from ci_bot.toolkits.pins import PinnedPackage
from ci_bot.toolkits.store import stored_package
from ci_bot.toolkits.tools import ToolProvider

_log = logging.getLogger(__name__)

INJECTION_VARIABLE = "CUDA_INJECTION64_PATH"
SOURCE = Path(__file__).with_name("recorder.c")
FLAGS = ("-std=gnu11", "-O1", "-shared", "-fPIC", "-pthread", "-Wl,-z,nodelete")
#: An image that only runs CUDA programs has no C compiler. Zig's own package is one, with the C library's headers.
ZIG = PinnedPackage(
    "ziglang",
    "0.17.1",
    "ziglang==0.17.1"
    " --hash=sha256:ea6cc5d87b033cf0aedfbc8f9549a908cae6c50ac31f1698188fa48a74524b54"  # x86_64
    " --hash=sha256:b7c5f02fccd40f89b999ee16a1f5ddced56e6182370f8affe494bcf8a28cf07e\n",  # aarch64
)
_COMPILE_SECONDS = 300


class RecorderFolder:
    """The recorder, its CUPTI and its records, in one folder. So a process needs only one variable to find them all."""

    def __init__(self, folder: Path, *, is_timing: bool = False) -> None:
        self._is_timing = is_timing
        self.library, self.records = folder / "libci_bot_recorder.so", folder / "records"

    def prepare(self, tools: ToolProvider) -> None:
        """Raises `EnvironmentFault` if there is no CUPTI, or the recorder cannot be compiled."""
        self.clear()
        if self._is_timing:
            self.library.with_name("timing").touch()
        # A cluster's node is sure to see this folder, but not the place where CUPTI is.
        shutil.copyfile(tools.cupti().library, self.library.with_name("libcupti.so"))
        if cause := self._compile_with_the_machines_compiler(tools.machine_env):
            _log.debug("Zig compiles the recorder, because %s.", cause)
            if second_cause := self._compile_with_zig(tools):
                raise EnvironmentFault(
                    f"the recorder is a C library, and {cause}. Install gcc and the C library's headers on the runner, "
                    f"in the target's `container` or in its `setup`. Zig was no help either: {second_cause}"
                )

    def clear(self) -> None:
        """Forgets all that has been recorded."""
        remove_tree(self.records)
        self.records.mkdir(parents=True)
        # A test may run its programs as another user.
        self.records.chmod(0o1777)

    # Each of these returns why it failed, or else "".

    def _compile_with_the_machines_compiler(self, env: Mapping[str, str]) -> str:
        compilers = (shutil.which(name, path=env.get("PATH")) for name in ("cc", "gcc", "clang"))
        compiler = next(filter(None, compilers), None)
        return self._compile([compiler], env) if compiler else "this machine has no C compiler"

    def _compile_with_zig(self, tools: ToolProvider) -> str:
        try:
            package = stored_package(ZIG, tools.cache, tools.machine_env, tools.deadline, tools.announce)
        except EnvironmentFault as fault:
            return str(fault)
        zig = [str(package / "ziglang/zig"), "cc", "-target", f"{platform.machine()}-linux-gnu.2.17"]
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(self.library.with_name("zig")))
        return self._compile(zig, {**tools.machine_env, **caches})

    def _compile(self, compiler: Sequence[str], env: Mapping[str, str]) -> str:
        command = [*compiler, *FLAGS, str(SOURCE), "-o", str(self.library), "-ldl"]
        try:
            done = subprocess.run(command, env=env, capture_output=True, timeout=_COMPILE_SECONDS, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"{compiler[0]} did not run ({error})"
        errors = [line for line in done.stderr.decode(errors="replace").splitlines() if "error" in line]
        return f"{compiler[0]} failed ({errors[0] if errors else done.returncode})" if done.returncode else ""
