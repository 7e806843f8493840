"""Checks kernels against a target's `budgets`: its limits on registers, spills, shared memory and stack."""

from collections.abc import Mapping, Sequence

from ci_bot.binaries.demangle import demangle
from ci_bot.errors import quoted
from ci_bot.model.image import GpuImage, Kernel, Problem

_MAX_NAME_CHARACTERS = 200
_UNITS = {
    "registers": "registers",
    "spill_bytes": "bytes of spills",
    "shared_bytes": "bytes of shared memory",
    "stack_bytes": "bytes of stack",
}
_WHY_UNKNOWN = {
    "spill_bytes": "only the compiler's log has spills, so they are known for `sources` alone",
    "stack_bytes": "code that is recursive, or built with -rdc and not yet linked, records no stack size",
}


def check_budgets(images: Sequence[GpuImage], limits: Mapping[str, int]) -> list[Problem]:
    """Returns a problem for each kernel over a limit, worst first, and one for each limit that cannot be measured."""
    kernels = [(image, kernel) for image in images if image.kind == "cubin" for kernel in image.kernels]
    if limits and not kernels:
        return [Problem("`budgets` cannot be measured: no kernel has machine code. Build one, or remove `budgets`.")]
    findings: list[tuple[GpuImage, Kernel, str]] = []
    for key, limit in limits.items():
        unknown = [(image, kernel) for image, kernel in kernels if getattr(kernel, key) is None]
        if unknown:
            more = f", as do {len(unknown) - 1} more" if len(unknown) > 1 else ""
            why = _WHY_UNKNOWN.get(key, "its cubin does not record the figure")
            message = f"lacks the figure{more}, so budgets.{key} cannot be measured: {why}. Remove that budget."
            findings.append((*unknown[0], message))
        over = [(image, kernel) for image, kernel in kernels if (getattr(kernel, key) or 0) > limit]
        for image, kernel in sorted(over, key=lambda pair: -getattr(pair[1], key)):
            reserved = key == "shared_bytes" and image.arch.number >= 90
            used = f"{getattr(kernel, key)} {_UNITS[key]}" + " (with any 1024 that CUDA reserves)" * reserved
            findings.append(
                (image, kernel, f"uses {used}, over the limit of {limit}. Use less, or raise budgets.{key}.")
            )
    names = demangle(kernel.name for _, kernel, _ in findings)
    return [
        Problem(f"kernel {quoted(names[kernel.name], _MAX_NAME_CHARACTERS)} on {image.arch_name} {message}", image.path)
        for image, kernel, message in findings
    ]
