"""The options that `--dump`, `--enable` and `--disable` take, and their parser.

They come from a comment's flags, or from variables such as CI_BOT_DUMP. Both use the syntax of nvFuser's options:
`name,name(argument)`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

from ci_bot.errors import InputError, quoted, suggestion
from ci_bot.model.job import BuildOptions
from ci_bot.model.recipe import CompilerName

Kind = Literal["dump", "enable", "disable"]
Value = TypeVar("Value")

MAX_CHARACTERS = 4096


@dataclass(frozen=True)
class Option:
    """One option of `--dump`, `--enable` or `--disable`, with the flags that it adds for each compiler."""

    kind: Kind
    name: str
    help: str
    nvcc: tuple[str, ...] = ()
    nvrtc: tuple[str, ...] = ()
    #: What the number in `name(N)` means, for an option that takes one.
    argument: str = ""


# A dump option must add no compiler flags. A run with one counts toward the gate, so it must build the same bytes.
OPTIONS = (
    Option("dump", "ptx", "Write the PTX of each cubin, as `*.ptx`."),
    Option("dump", "sass", "Write the disassembly of each cubin, as `*.sass`."),
    Option("dump", "cubin", "Write each cubin beside its archive, as `*.cubin`."),
    Option("dump", "ptxas_verbose", "Show what ptxas says of each kernel, and write it as `*.ptxas.txt`."),
    Option("dump", "compile_times", "Show where the time went, by file and architecture."),
    Option("dump", "kernel_times", "Show the launches and the GPU time of each kernel that a test runs."),
    Option("enable", "kernel_lineinfo", "Add line numbers, for profilers.", ("-lineinfo",), ("-lineinfo",)),
    Option("enable", "kernel_debug", "Add debug information, and do not optimize.", ("-G",), ("-G",)),
    Option(
        "enable",
        "warn_register_spill",
        "Warn of each kernel that spills; `warn_register_spill(N)` allows N bytes.",
        argument="bytes",
    ),
    Option("disable", "fma", "Do not fuse multiplies and adds.", ("--fmad=false",), ("--fmad=false",)),
    Option("disable", "parallel_compile", "Compile one file at a time."),
    Option("disable", "kernel_reuse", "Neither read nor write the compile cache."),
)

_ITEM = re.compile(r"([^\s,()]+)\s*(?:\(([^()]*)\))?(?:[\s,]+|$|(?<=\s))")
_COMPILERS: dict[str, CompilerName] = {"nvcc": "nvcc", "nvrtc": "nvrtc"}


def parse_options(kind: Kind, text: str) -> dict[str, tuple[str, ...]]:
    """Parses `name,name(argument)` into each name and its arguments. If a name is repeated, the last one wins."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the {kind} options are longer than {MAX_CHARACTERS} characters. Name each one once.")
    chosen = {}
    rest = re.sub(r"^[\s,]+", "", text)
    while rest:
        item = _ITEM.match(rest)
        if not item:
            raise InputError(f'{quoted(text)} is not a list of options. Write it as in "name,name(argument)".')
        option = _option(kind, item[1])
        chosen[option.name] = _arguments(option, (item[2] or "").strip())
        rest = rest[item.end() :]
    return dict(sorted(chosen.items()))


def _option(kind: Kind, word: str) -> Option:
    names = [option.name for option in OPTIONS if option.kind == kind]
    option = next((option for option in OPTIONS if option.name == word.lower().replace("-", "_")), None)
    if option and option.kind == kind:
        return option
    near = f"It belongs to {option.kind}." if option else suggestion(word, names)
    valid = f"Choose from: {', '.join(names)}."
    raise InputError(f"unknown {kind} option {quoted(word)}. {valid if near == valid else f'{near} {valid}'}")


def _arguments(option: Option, text: str) -> tuple[str, ...]:
    if not text:
        return ()
    if not option.argument:
        raise InputError(f"{option.name} takes no argument. Remove {quoted(f'({text})')}.")
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise InputError(f"{quoted(text)} is not a number of {option.argument}. Write it as in {option.name}(16).")
    return (str(int(text)),)


def parse_compiler(text: str) -> CompilerName:
    if compiler := _COMPILERS.get(text.strip().lower()):
        return compiler
    raise InputError(f"unknown compiler {quoted(text)}. Choose from: {', '.join(_COMPILERS)}.")


def options_from_environment(environ: Mapping[str, str]) -> BuildOptions:
    """The options that CI_BOT_COMPILE_MODE, CI_BOT_DUMP, CI_BOT_ENABLE and CI_BOT_DISABLE choose."""

    def read(variable: str, parse: Callable[[str], Value]) -> Value:
        try:
            return parse(environ.get(variable, ""))
        except InputError as error:
            raise InputError(f"{variable}: {error}") from None

    return BuildOptions(
        compiler=read("CI_BOT_COMPILE_MODE", lambda text: parse_compiler(text) if text.strip() else None),
        dump=read("CI_BOT_DUMP", partial(parse_options, "dump")),
        enable=read("CI_BOT_ENABLE", partial(parse_options, "enable")),
        disable=read("CI_BOT_DISABLE", partial(parse_options, "disable")),
    )


def compiler_flags(options: BuildOptions, compiler: CompilerName) -> list[str]:
    """What the chosen options add to a compiler's command line."""
    chosen = {"dump": options.dump, "enable": options.enable, "disable": options.disable}
    rows = [option for option in OPTIONS if option.name in chosen[option.kind]]
    return [flag for row in rows for flag in (row.nvcc if compiler == "nvcc" else row.nvrtc)]
