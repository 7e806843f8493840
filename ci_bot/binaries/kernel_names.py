"""Shortens kernels' demangled names for messages, and matches them with the patterns of `kernel_budgets`."""

import fnmatch
import re
from collections.abc import Iterable

_NAME_WIDTH = 60
_ANONYMOUS = "(anonymous namespace)::"
#: What opens or closes a part of a name. After a `)`, a `<` or a `>=` is an operator, as in `(8)<(9)`.
_NESTING = re.compile(r"[() ]|(?<!\))(?<!\)<)<|>(?!=)")
_LENGTH = re.compile(r"L?(\d{1,4})")


def short_name(name: str) -> str:
    """Returns a kernel's name without its return type, template arguments and parameters, which can fill a screen."""
    plain = _qualified_name(name)
    if len(plain) > _NAME_WIDTH and plain.count("::") > 1:
        # CUB's inner namespace lists all the architectures of the build.
        plain = f"{plain.partition('::')[0]}::...::{plain.rpartition('::')[2]}"
    return plain if len(plain) <= _NAME_WIDTH else plain[: _NAME_WIDTH - 3] + "..."


def name_without_parameters(name: str) -> str:
    """`ns::gemm<64>` for `void ns::gemm<64>(float*)`."""
    return _without_parameters(_without_return_type(name).removeprefix("void ").replace(_ANONYMOUS, "")) or name


class KernelPatterns:
    """Patterns in which `*` stands for any text and `?` for one character. Spaces do not count."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._compiled = {
            pattern: re.compile(fnmatch.translate(_compact(pattern).replace("[", "[[]"))) for pattern in patterns
        }

    def matching(self, name: str) -> list[str]:
        """The patterns that match a demangled name. Each may leave out outer namespaces and what follows the name."""
        whole, parts = _compact(_without_return_type(name)), _qualified_name(name).split("::")
        starts = ["::".join(parts[first:]) for first in range(len(parts))]
        if name.startswith("_Z"):
            return self._matching([*starts, name], [])
        rest = whole.removeprefix(starts[0])
        ends = dict.fromkeys(["", _without_parameters(rest)])
        return self._matching([start + end for start in starts for end in ends], [start + rest for start in starts])

    def _matching(self, names: list[str], signatures: list[str]) -> list[str]:
        # Only a pattern with a parenthesis sees the parameters. Otherwise `*attention*` would match each kernel that
        # takes an `attention::Params`.
        return [
            pattern
            for pattern, regex in self._compiled.items()
            if any(map(regex.match, names + signatures if "(" in _compact(pattern) else names))
        ]


def most_specific(patterns: Iterable[str]) -> list[str]:
    """Those with the most characters that are not wildcards. Their order has no say, as no fingerprint records it."""
    lengths = {pattern: len(re.sub(r"[*?]", "", _compact(pattern))) for pattern in patterns}
    return [pattern for pattern, length in lengths.items() if length == max(lengths.values())]


def _compact(name: str) -> str:
    return "".join(name.strip().removeprefix("void ").replace(_ANONYMOUS, "").split())


def _without_return_type(name: str) -> str:
    """Only a template's name has a return type. It is `void`, or something that means it, such as an `enable_if`."""
    if name.startswith("void "):
        return name
    start = parentheses = angles = 0
    for mark in _NESTING.finditer(name):
        parentheses += (mark[0] == "(") - (mark[0] == ")")
        # Within parentheses, a `>` may close nothing.
        if not parentheses:
            angles += (mark[0] == "<") - (mark[0] == ">")
            if mark[0] == " " and not angles:
                start = mark.end()
    return name[start:]


def _qualified_name(name: str) -> str:
    """`ns::gemm` for `void ns::gemm<64>(float*)`."""
    if name.startswith("_Z"):
        return _start_of_mangled(name) or name
    return re.split(r"[<(]", _compact(_without_return_type(name)), maxsplit=1)[0]


def _start_of_mangled(name: str) -> str:
    """The demangler gives up on very long names, such as CUTLASS's. Their namespaces and own name still come first."""
    is_nested = name.startswith("_ZN")
    parts, position = list[str](), len("_ZN" if is_nested else "_Z")
    while (is_nested or not parts) and (length := _LENGTH.match(name, position)):
        position = length.end() + int(length[1])
        parts.append(name[length.end() : position])
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N_"))


def _without_parameters(text: str) -> str:
    """`<64>` for `<64>(void(*)(int))`."""
    depth = 0
    for position in reversed(range(len(text) if text.endswith(")") else 0)):
        depth += (text[position] == ")") - (text[position] == "(")
        if not depth:
            return text[:position]
    return text
