"""Picks ptxas's warnings out of a compiler's output.

ptxas prints the ones that cost most speed, such as that `wgmma` instructions are serialized, as mere "info".
"""

import re
from dataclasses import dataclass, field

from ci_bot.errors import counted
from ci_bot.model.image import Problem

MAX_WARNINGS = 10
MAX_KERNELS_COUNTED = 1000
_LONGEST_LINE = 5000
_LONGEST_MESSAGE = 280
_LONGEST_NAME = 120

_WARNING = re.compile(
    r"\bptxas (?:[^;]{1,500}; )?(?:warning *|info *(?=: .{0,10}(?:Potential Performance Loss|Advisory))): (.+)"
)
_KERNEL = re.compile(r"(?:(?<=function ')|(?<=entry ))[\w$]+")


@dataclass
class _SameWarning:
    """One warning, and the kernels that got it. `before` and `after` are its words around the kernel's name."""

    before: str
    after: str
    source: str
    kernels: dict[str, None] = field(default_factory=dict)


class PtxasWarnings:
    """The warnings in the lines read so far. A template can have hundreds of kernels, so they share one warning."""

    def __init__(self) -> None:
        self._warnings: dict[tuple[str, str], _SameWarning] = {}
        self._has_more = False

    def read(self, line: str, source: str = "") -> None:
        """`source` is the file that was being compiled, if that is known."""
        if "ptxas " not in line or not (found := _WARNING.search(line[:_LONGEST_LINE])):
            return
        message = found[1].strip()
        kernel = _KERNEL.search(message)
        before, after = (message[: kernel.start()], message[kernel.end() :]) if kernel else (message, "")
        # What follows the name may be a figure that differs from kernel to kernel, such as the bytes that it spills.
        key = (source, before + re.sub(r"\d+", "", after))
        if key not in self._warnings and not self._make_room(before):
            return
        warning = self._warnings.setdefault(key, _SameWarning(before, after, source))
        if kernel and len(warning.kernels) < MAX_KERNELS_COUNTED:
            warning.kernels[kernel[0]] = None

    def _make_room(self, message: str) -> bool:
        """Whether one more warning can be kept. A loss of performance takes the place of any other kind."""
        if len(self._warnings) < MAX_WARNINGS:
            return True
        self._has_more = True
        lesser = [key for key, warning in self._warnings.items() if "Performance Loss" not in warning.before]
        if not lesser or "Performance Loss" not in message:
            return False
        del self._warnings[lesser[-1]]
        return True

    def problems(self) -> list[Problem]:
        if not self._warnings:
            return []
        from ci_bot.binaries.demangle import demangle

        names = demangle(next(iter(warning.kernels), "") for warning in self._warnings.values())
        problems = []
        for warning in self._warnings.values():
            first, *others = warning.kernels or [""]
            name = names[first] if len(names[first]) <= _LONGEST_NAME else f"{names[first][:_LONGEST_NAME]}..."
            message = f"ptxas: {warning.before[:_LONGEST_MESSAGE]}{name}{warning.after[:_LONGEST_MESSAGE]}"
            if others:
                at_least = "at least " * (len(warning.kernels) == MAX_KERNELS_COUNTED)
                message += f" (and in {at_least}{counted(len(others), 'other function')})"
            problems.append(Problem(message, warning.source, source=warning.source))
        return problems + [Problem("ptxas has more warnings. See the log.")] * self._has_more
