"""Compiles with NVRTC. Each slot of the pool keeps a server process for it, which runs `nvrtc_process.py`."""

import json
import re
import sys

from ci_bot.compile import nvrtc_process
from ci_bot.compile.compiler import (
    CompileRequest,
    CompilerIdentity,
    CompilerResult,
    CompilerSettings,
    UnsupportedCompilerInput,
    digest_of,
    include_folders,
    options_files,
    program_digests,
)
from ci_bot.compile.slot import CompileSlot, FinishedProcess, StopCondition
from ci_bot.errors import quoted
from ci_bot.model.recipe import CompilerName

_FIRST_WITH_SEED_AND_CACHE = (12, 9)
_FIRST_TO_TRACE_HEADERS = (13, 0)
_PRECOMPILED_HEADERS = re.compile(r"--?(create-|use-)?pch")


class NvrtcCompiler:
    """The `Compiler` that sends its compiles to an NVRTC server process."""

    name: CompilerName = "nvrtc"
    usual_bytes = 512 << 20

    def __init__(self, settings: CompilerSettings) -> None:
        self._settings = settings
        self._library = settings.toolkit.path_of("nvrtc")
        self._release = settings.toolkit.abilities("nvrtc").release
        self._env = settings.env
        self._traces = False
        self._flags = [
            *(f"-I{folder}" for folder in settings.include),
            *settings.flags,
            *(f"-I{folder}" for folder in settings.toolkit.include_folders),
            "--ptxas-options=-v",
        ]
        self._all_flags = self._flags + self._env.get("NVRTC_APPEND_FLAGS", "").split()
        if flag := next(filter(_PRECOMPILED_HEADERS.match, self._all_flags), None):
            raise UnsupportedCompilerInput(
                f"with {quoted(flag)}, NVRTC can miss an edit to a header. Remove it from `flags`."
            )

    def identify(self, slot: CompileSlot, stop_when: StopCondition) -> CompilerIdentity | None:
        if self._release < _FIRST_TO_TRACE_HEADERS:
            return None
        # NVRTC's time trace lists the headers that it read. Tracing costs time and only the cache needs it, so it is
        # switched on here.
        self._traces = True
        programs = program_digests([self._library, *nvrtc_process.builtins_of(self._library)])
        flags = " ".join(self._all_flags)
        return CompilerIdentity(
            digest_of(self.name, programs, self._flags, self._settings.compiler_variables),
            include_folders(self._all_flags),
            flags,
            options_files(flags, self._settings.root),
        )

    def compile(self, request: CompileRequest, slot: CompileSlot, stop_when: StopCondition) -> CompilerResult:
        flags = [
            f"-arch={request.arch.sm}",
            *self._flags,
            *(f"-D{name}={value}" for name, value in request.macros.items()),
        ]
        if self._release >= _FIRST_WITH_SEED_AND_CACHE:
            # `-no-cache` turns off NVRTC's own cache, which would start the CUDA driver in every process.
            flags += [f"-frandom-seed={request.seed}", "-no-cache"]
        command = ("nvrtc", *flags, request.source)
        with slot.folder() as folder:
            trace = (folder / nvrtc_process.TRACE).with_suffix("")
            question = {
                "root": str(self._settings.root),
                "source": request.path,
                "flags": flags + ([f"--fdevice-time-trace={trace}"] if self._traces else []),
                "instantiate": request.instantiate,
                "folder": str(folder),
            }
            server = (sys.executable, "-I", "-S", nvrtc_process.__file__, str(self._library))
            reply = slot.ask(server, self._env, json.dumps(question).encode(), stop_when)
            if isinstance(reply, FinishedProcess):
                return CompilerResult(command, reply.status or 1, reply.output.decode(errors="replace"))
            output, _, encoded = reply.rpartition(nvrtc_process.ANSWER)
            answer, log = json.loads(encoded), output.decode(errors="replace")
            if "os_error" in answer:
                raise OSError(*answer["os_error"])
            if answer["peak_bytes"] > self.usual_bytes:
                # The server would hold on to that memory, and would report the same peak for every later file.
                slot.end_server()
            if answer["status"]:
                return CompilerResult(command, answer["status"], log)
            cubin, ptx = ((folder / name).read_bytes() for name in (nvrtc_process.CUBIN, nvrtc_process.PTX))
        headers = None if answer["headers"] is None else tuple(answer["headers"])
        return CompilerResult(command, 0, log, answer["peak_bytes"], cubin, ptx, headers)
