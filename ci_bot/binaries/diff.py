"""What a change did to each kernel of one job."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ci_bot.binaries.demangle import stable_name
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage, Kernel

#: In the order in which growth is bad news.
_FIGURES = ("spill_bytes", "stack_bytes", "registers", "shared_bytes", "code_bytes")
_VERSIONED = re.compile(r"-[^/]*\.whl(?=/)|(?<=\.so)\.[\d.]++$")


@dataclass(frozen=True)
class KernelChange:
    name: str
    path: str
    before: Kernel
    after: Kernel

    @property
    def growth(self) -> tuple[int, ...]:
        """Of spills, stack, registers, shared memory and code. A figure that one side lacks has not grown."""
        pairs = [(getattr(self.before, figure), getattr(self.after, figure)) for figure in _FIGURES]
        return tuple(0 if old is None or new is None else new - old for old, new in pairs)

    @property
    def badness(self) -> tuple[int, ...]:
        """Greater is worse. Whatever grew comes before whatever only shrank."""
        return (*(max(growth, 0) for growth in self.growth), *self.growth)


@dataclass(frozen=True)
class ArchDiff:
    arch: str
    added: tuple[Kernel, ...]
    removed: tuple[Kernel, ...]
    #: Other machine code or other figures, worst first.
    changed: tuple[KernelChange, ...]
    identical: int


class _Placed(NamedTuple):
    name: str
    #: The path, less what changes with each release.
    place: str
    path: str
    kernel: Kernel


# One name can occur in many files and variants. Each key pairs what the keys before it left over.
_KEYS: tuple[Callable[[_Placed], Hashable], ...] = (
    lambda each: (each.name, each.place, each.kernel.code_hash),
    lambda each: (each.name, each.place),
    lambda each: (each.name, each.kernel.code_hash),
    lambda each: each.name,
)


def diff_kernels(before: Sequence[GpuImage], after: Sequence[GpuImage]) -> list[ArchDiff]:
    """One entry for each architecture that has kernels in machine code on either side."""
    old, new = _by_arch(before), _by_arch(after)
    return [_diff(arch, old[arch], new[arch]) for arch in sorted({*old, *new})]


def _by_arch(images: Sequence[GpuImage]) -> defaultdict[Arch, list[_Placed]]:
    kernels = defaultdict(list)
    for image in sorted(images, key=lambda image: image.path):
        place = _VERSIONED.sub("", image.path)
        for kernel in image.kernels if image.kind == "cubin" else ():
            kernels[image.arch].append(_Placed(stable_name(kernel.name), place, image.path, kernel))
    return kernels


def _diff(arch: Arch, old: list[_Placed], new: list[_Placed]) -> ArchDiff:
    pairs = []
    for key in _KEYS:
        waiting: defaultdict[Hashable, deque[_Placed]] = defaultdict(deque)
        for each in old:
            waiting[key(each)].append(each)
        unpaired = []
        for each in new:
            if partners := waiting.get(key(each)):
                pairs.append(KernelChange(each.kernel.name, each.path, partners.popleft().kernel, each.kernel))
            else:
                unpaired.append(each)
        old = sorted((each for partners in waiting.values() for each in partners), key=lambda each: each.path)
        new = unpaired
    changed = [pair for pair in pairs if pair.before.code_hash != pair.after.code_hash or any(pair.growth)]
    changed.sort(key=lambda change: change.badness, reverse=True)
    added, removed = (tuple(each.kernel for each in side) for side in (new, old))
    return ArchDiff(arch.sm, added, removed, tuple(changed), len(pairs) - len(changed))
