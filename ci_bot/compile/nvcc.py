"""Compiles with nvcc, in one process for each cubin."""

import codecs
import os
import posixpath
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_bot.compile.compiler import (
    CompileRequest,
    CompilerIdentity,
    CompilerResult,
    CompilerSettings,
    UnsupportedCompilerInput,
    digest_of,
    options_files,
    program_digests,
)
from ci_bot.compile.diagnostics import INSTANTIATE_FILE, first_error
from ci_bot.compile.slot import CompileSlot, StopCondition
from ci_bot.errors import EnvironmentFault, quoted
from ci_bot.model.recipe import CompilerName

_FIRST_WITH_SEED = (12, 9)
# nvcc pastes file names into shell commands, between double quotes. There a shell still acts on these characters.
_SPECIAL_TO_THE_SHELL = '$`"\\\n'
# The line that the preprocessor writes when it starts to read a header.
_ENTERED_FILE = re.compile(rb'\n# 1 "([^<\n][^\n]*)" 1\b')
_DRY_RUN_VARIABLE = re.compile(r"^#\$ (\w+)=(.*)$", re.MULTILINE)
_DRY_RUN_COMMAND = re.compile(r"^#\$ (?!\w+=)(.*)$", re.MULTILINE)
# The code for one name in `instantiate`. Taking the kernel's address instantiates the template. The launch never runs:
# it is there so that naming anything other than a kernel is an error.
_INSTANCE = (
    "template <class ci_bot_R, class... ci_bot_A> void (*ci_bot_launcher_{number}(ci_bot_R (*)(ci_bot_A...)))"
    "(ci_bot_A...) {{ return [](ci_bot_A... ci_bot_a) {{ {kernel}<<<1, 1>>>(ci_bot_a...); }}; }} "
    "auto* ci_bot_instance_{number} = ci_bot_launcher_{number}(&{kernel});"
)
_SEARCH_LIST = re.compile(r'^#include "\.\.\." search starts here:$(.*?)^End of search list', re.MULTILINE | re.DOTALL)


def require_host_compiler(flags: Sequence[str], env: Mapping[str, str]) -> None:
    """Raises an error if the host compiler that nvcc would use is not installed."""
    words = " ".join([env.get("NVCC_PREPEND_FLAGS", ""), *flags, env.get("NVCC_APPEND_FLAGS", "")])
    named = env.get("NVCC_CCBIN", "")
    # If the flags may choose the host compiler, or NVCC_CCBIN is a path in the repository, nvcc is left to find it.
    if re.search(r"-ccbin|--compiler-bindir|-optf|--options-file", words) or re.match(r"[^/]+/", named):
        return
    if not Path(named or os.devnull).is_dir() and not shutil.which(named or "g++", path=env.get("PATH")):
        raise EnvironmentFault(
            f"nvcc needs a host compiler, and there is no {named or 'g++'}. "
            "Install one (`apt-get install g++`), name one in NVCC_CCBIN, or set `compiler: nvrtc`."
        )


class NvccCompiler:
    """The `Compiler` that runs nvcc."""

    name: CompilerName = "nvcc"
    usual_bytes = 1 << 30

    def __init__(self, settings: CompilerSettings) -> None:
        self._settings = settings
        self._nvcc = settings.toolkit.path_of("nvcc")
        self._release = settings.toolkit.abilities("nvcc").release
        self._env = settings.env
        self._flags = [
            *(f"-I{_quoted_path(folder)}" for folder in settings.include),
            *settings.flags,
            *(["-rdc=true"] if settings.link else []),
            "-Xptxas=-v",
        ]

    def _command(self, folder: Path, *arguments: str) -> tuple[str, ...]:
        # The intermediate files that `--keep` leaves give the PTX and the list of headers at no cost. `-ptx` would
        # compile a second time, and `-MD` would preprocess a second time.
        kept = ("--keep", f"--keep-dir={folder}", "-o", f"{folder}/out.cubin")
        return (str(self._nvcc), "-cubin", "-x=cu", *self._flags, *kept, *arguments)

    def identify(self, slot: CompileSlot, stop_when: StopCondition) -> CompilerIdentity | None:
        """Asks nvcc and the host compiler what they would do, and hashes their answers and their programs.

        `nvcc --dryrun` prints the commands that result from all the flags, variables and options files. Its
        preprocessing command is then run on an empty file, to get the host compiler's macros and search path.
        """
        root = self._settings.root
        with slot.folder() as folder:
            (folder / "empty.cu").touch()
            dry = slot.run(self._command(folder, "--dryrun", f"{folder}/empty.cu"), root, self._env, stop_when)
            output = os.fsdecode(dry.output)
            if dry.status:
                raise UnsupportedCompilerInput(
                    f"nvcc does not start: {first_error(output, dry.status, self.name, '', root).message}"
                )
            env = {**self._env, **dict(_DRY_RUN_VARIABLE.findall(output))}
            commands = _DRY_RUN_COMMAND.findall(output)
            preprocess = next((command for command in commands if " -E " in command), "false")
            question = re.sub(r' -include "[^"]*"', "", preprocess) + " -dM -v"
            host = slot.run(["/bin/sh", "-c", question], root, env, stop_when)
            macros = sorted(
                line for line in _read_kept_files(folder, "*.ii").splitlines() if line.startswith(b"#define")
            )
            steps = "\n".join([*commands, os.fsdecode(host.output)]).replace(str(folder), "")
        search_list = _SEARCH_LIST.search(steps)
        if host.status or not search_list:
            return None
        names = (preprocess.split(" -")[0].replace('"', ""), "ptxas", "nvlink", f"{env.get('CICC_PATH')}/cicc")
        found = (shutil.which(root / name if "/" in name else name, path=env.get("PATH")) for name in names)
        libdevice = sorted(Path(env.get("NVVMIR_LIBRARY_DIR", os.devnull)).glob("*.bc"))
        programs = program_digests([self._nvcc, *map(Path, filter(None, found)), *libdevice, *self._settings.link])
        return CompilerIdentity(
            # The flags are hashed as well as the commands, because the dry run is for one architecture and a flag may
            # act only on another.
            digest_of(self.name, programs, self._flags, steps, macros, self._settings.compiler_variables),
            tuple(re.findall(r"^ (.+)$", search_list[1], re.MULTILINE)),
            preprocess,
            options_files(" ".join([*self._flags, *commands, *dict(self._settings.compiler_variables).values()]), root),
        )

    def compile(self, request: CompileRequest, slot: CompileSlot, stop_when: StopCondition) -> CompilerResult:
        root = self._settings.root
        # cicc, nvcc's device compiler, names static and anonymous symbols after the source's full path. Giving it the
        # relative path makes the cubin the same in every checkout.
        name = re.sub(r"[^\w./]", "_", request.source, flags=re.ASCII)
        arguments = [
            f"-arch={request.arch.sm}",
            f"-Xcicc=--orig_src_path_name,{name}",
            *([f"-frandom-seed={request.seed}"] if self._release >= _FIRST_WITH_SEED else []),
            *(f"-D{macro}={_as_one_value(value)}" for macro, value in request.macros.items()),
        ]
        with slot.folder() as folder:
            command = self._command(folder, *arguments, *_input_arguments(request, folder, name))
            finished = slot.run(command, root, self._env, stop_when)
            output, cubin = finished.output, folder / "out.cubin"
            peak_bytes = finished.peak_bytes
            if self._settings.link and not finished.status:
                nvlink = self._settings.toolkit.program("nvlink", self._env)
                link = [f"-arch={request.arch.sm}", cubin.name, *map(str, self._settings.link), "-o", "linked.cubin"]
                finished = slot.run([nvlink, *link], folder, self._env, stop_when)
                output, cubin = output + finished.output, folder / "linked.cubin"
            log = output.decode(errors="replace").replace(f"{folder}/", "")
            if finished.status:
                return CompilerResult(command, finished.status, log)
            headers = _entered_files(_read_kept_files(folder, "*.cpp1.ii"))
            return CompilerResult(
                command,
                0,
                log,
                peak_bytes,
                _read_kept_files(folder, cubin.name),
                _read_kept_files(folder, "*.ptx"),
                headers,
            )


def _input_arguments(request: CompileRequest, folder: Path, name: str) -> list[str]:
    """The arguments that name what to compile.

    That is the source itself, unless templates must be instantiated. Then it is a generated file with the instances,
    and `-include` puts the source before it.
    """
    if not request.instantiate:
        return [_checked_path(request.path, _SPECIAL_TO_THE_SHELL)]
    lines = [f'#line 1 "{INSTANTIATE_FILE}"']
    lines += [_INSTANCE.format(number=number, kernel=kernel) for number, kernel in enumerate(request.instantiate)]
    instances_file = folder / posixpath.basename(name)
    instances_file.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return ["-include", _quoted_path(request.path), f"-Xcicc=--orig_src_file_name,{name}", str(instances_file)]


def _checked_path(path: str, forbidden: str) -> str:
    if character := next(filter(forbidden.__contains__, path), None):
        raise UnsupportedCompilerInput(f"nvcc cannot take the {quoted(character)} in {quoted(path)}. Rename it.")
    return path


def _quoted_path(path: str) -> str:
    """Quotes a path for a flag that takes a list of paths. nvcc mangles an apostrophe there, so that is refused too."""
    return '"' + _checked_path(path, _SPECIAL_TO_THE_SHELL + "'") + '"'


def _as_one_value(text: str) -> str:
    """Escapes a macro's value so that it reaches the compiler unchanged.

    nvcc splits an option's value at commas and removes one level of backslashes. A shell then reads what is left.
    """
    return re.sub(r'([\\,"])', r"\\\1", re.sub(r"([\\$`])", r"\\\1", text))


def _read_kept_files(folder: Path, pattern: str) -> bytes:
    return b"".join(path.read_bytes() for path in folder.glob(pattern))


def _entered_files(preprocessed: bytes) -> tuple[str, ...] | None:
    """The headers that the preprocessor read, according to its output. None if the list cannot be trusted."""
    names = {os.fsdecode(codecs.escape_decode(name)[0]) for name in set(_ENTERED_FILE.findall(preprocessed))}
    # Every compile reads cuda_runtime.h, so a list without that header must be incomplete.
    return tuple(sorted(names)) if any(name.endswith("cuda_runtime.h") for name in names) else None
