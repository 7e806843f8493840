"""Hands a job's architectures to a build that does not read TORCH_CUDA_ARCH_LIST or CUDAARCHS.

Such a target has a job for each architecture, so each of the bot's variables holds exactly one.
"""

import re
from collections.abc import Iterable

from ci_bot.model.arch import TOOLKIT_ARCHS, Arch
from ci_bot.model.image import Problem
from ci_bot.onboarding.scripts.arch_words import GpuCode

GENCODE = "-gencode=arch=compute_$CI_BOT_SM,code=sm_$CI_BOT_SM"
PTX_IF_ASKED = (
    " $([[ $TORCH_CUDA_ARCH_LIST != *+PTX ]] || echo -gencode=arch=compute_$CI_BOT_SM,code=compute_$CI_BOT_SM)"
)
#: nvcc adds these flags to every call, and the last `-arch` wins.
LAST_ARCH_FLAG = 'NVCC_APPEND_FLAGS="-arch=sm_$CI_BOT_SM"'
LAST_ARCH_REMEDY = "so the new target adds the job's own -arch through NVCC_APPEND_FLAGS."
_FIRST_WITH_SUFFIX = {"": 0, "a": 90, "f": 100}


def spelled_like(default: str) -> str:
    """Returns the job's architecture, for a shell, in the spelling of a variable's default value."""
    if "sm_" in default:
        return "sm_$CI_BOT_SM"
    return "$CI_BOT_ARCH" if re.search(r"\d\.\d", default) else "$CI_BOT_SM"


def has_suffix(text: str) -> bool:
    return re.search(r"\d[af]\b", text) is not None


def can_build(arch: Arch) -> bool:
    """Whether every release that the bot can install builds this architecture."""
    return arch.number in TOOLKIT_ARCHS["13.0"] and arch.number >= _FIRST_WITH_SUFFIX[arch.suffix]


def buildable(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    return tuple(filter(can_build, archs))


def too_old(code: GpuCode, path: str, line: int | None) -> Problem | None:
    """Returns the obstacle of a build that insists on architectures which CUDA 13 has dropped, if this one does."""
    if not (old := [arch.dotted for arch in code.archs if not can_build(arch)]):
        return None
    message = f"the build insists on {', '.join(old)}, which CUDA 13 cannot build. Take the architectures from the job"
    return Problem(f"{message}, or give the target a `container` with an older CUDA.", path, line)
