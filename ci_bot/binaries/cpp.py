"""Generates `cubins.h` and `cubins.cpp`, which embed cubins in a C++ program.

The assembler reads each cubin with `.incbin`. That compiles far faster than an array written out in the source.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ci_bot.errors import InputError, quoted
from ci_bot.model.arch import Arch
from ci_bot.model.archlist import excluded_sm_macros

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return
short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef
typeid typename union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
#: Names that a namespace cannot have. `std` is mangled in a way of its own, and GCC defines `linux` and `unix` as
#: macros.
_RESERVED = frozenset([*_KEYWORDS.split(), "std", "linux", "unix"])
NOTICE = "// Written by `ci-bot embed`. Do not edit."


@dataclass(frozen=True)
class EmbeddedCubin:
    """One cubin that becomes an array of bytes in the generated C++."""

    symbol: str
    #: The name of the file that `.incbin` reads. The assembler looks for it in its include folders.
    file: str
    size: int


def check_names(namespace: str, prefix: str) -> None:
    if not all(_IDENTIFIER.fullmatch(part) and part not in _RESERVED for part in namespace.split("::")):
        raise InputError(
            f'--namespace {quoted(namespace)} is no name for a C++ namespace. Write one like "my::cubins".'
        )
    if prefix and not _IDENTIFIER.fullmatch(prefix):
        raise InputError(
            f"--prefix {quoted(prefix)} cannot start a C++ name. Use letters, digits and _, not a digit first."
        )


def symbol_for(prefix: str, stem: str) -> str:
    symbol = re.sub(r"[^A-Za-z0-9_]", "_", f"{prefix}{stem}_cubin")
    return f"_{symbol}" if symbol[0].isdigit() else symbol


def header(arrays: Sequence[EmbeddedCubin], namespace: str, present: Sequence[Arch]) -> str:
    macros = "".join(f"#ifndef {macro}\n#define {macro} 1\n#endif\n" for macro in excluded_sm_macros(present))
    declarations = "".join(
        f"extern const unsigned char {array.symbol}[];\n"
        f"extern const unsigned char {array.symbol}_end[];\n"
        f"extern const unsigned int {array.symbol}_len;\n"
        for array in arrays
    )
    return f"{NOTICE}\n#pragma once\n\n{macros}\n{_in_namespace(namespace, declarations)}"


def source(arrays: Sequence[EmbeddedCubin], namespace: str) -> str:
    # The header is included first, so that the compiler checks each length against its declaration.
    lengths = "".join(f"const unsigned int {array.symbol}_len = {array.size};\n" for array in arrays)
    data = "".join(_assembly(array, namespace) for array in arrays)
    top = f'{NOTICE}\n// Compile with -Wa,-I and this folder.\n#include "cubins.h"\n\n'
    return top + data + _in_namespace(namespace, lengths)


def _in_namespace(namespace: str, body: str) -> str:
    parts = namespace.split("::")
    opening = " ".join(f"namespace {part} {{" for part in parts)
    return f"{opening}\n{body}{'}' * len(parts)}  // namespace {namespace}\n"


def _assembly(array: EmbeddedCubin, namespace: str) -> str:
    start, end = _mangled(namespace, array.symbol), _mangled(namespace, f"{array.symbol}_end")
    lines = [
        ".pushsection .rodata",
        ".balign 64",
        f".globl {start}, {end}",
        # The `_end` symbol is hidden. If a program used it from a shared library, the program would get a copy of the
        # symbol, whose address is not the array's end.
        f".hidden {end}",
        f".type {start}, %object",
        f"{start}:",
        f'.incbin \\"{array.file}\\"',
        f"{end}:",
        f".size {start}, {array.size}",
        ".popsection",
    ]
    return "__asm__(\n" + "".join(f'    "{line}\\n"\n' for line in lines) + ");\n\n"


def _mangled(namespace: str, name: str) -> str:
    return "_ZN" + "".join(f"{len(part)}{part}" for part in [*namespace.split("::"), name]) + "E"
