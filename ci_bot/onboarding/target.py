"""One target of the first matrix, and the spelling of its values."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ci_bot.model.arch import Arch
from ci_bot.model.archlist import as_torch


@dataclass(frozen=True)
class DraftTarget:
    """One target of the first matrix."""

    name: str
    #: The comment that is written above the target.
    about: str
    settings: dict[str, object]
    #: If this is false, the target is written as a comment, for the user to switch on.
    enabled: bool = True


def script_of(lines: Iterable[str]) -> str:
    return "\n".join(lines)


def without_empty(settings: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value or value is False}


def free_name(name: str, taken: Collection[str]) -> str:
    return next(each for each in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def archs_setting(some: tuple[Arch, ...], archs: tuple[Arch, ...]) -> str:
    """Returns the `archs` value of a target that builds only `some` of the matrix's `archs`.

    It is a range such as ">=9.0" if that selects the same architectures, because a range also applies to the tiers.
    """
    newer = tuple(arch for arch in archs if arch.number >= some[0].number)
    return f">={Arch(some[0].number)}" if some == newer and len(some) > 1 else as_torch(some)
