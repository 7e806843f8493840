"""Guesses which jobs someone meant by words that belong to no flag, as in `/bot run moe`.

The guess only goes into the line that a refusal offers. Without it, that line would run or pass every job.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches

from ci_bot.errors import InputError
from ci_bot.model.archlist import parse_arch_list

_WORD = re.compile(r"[\w*?][\w*?.+-]*")
_JOB_PATTERN = re.compile(r".*(-sm_[0-9]|\*).*")
_ARCH = re.compile(r"[0-9]+\.[0-9].*|sm_?[0-9].*|[0-9]{2,3}[af]?")
#: A word this similar to a target's name is taken for a misspelling of it.
_LEAST_SIMILARITY = 0.75
_MAX_WORDS = 50


@dataclass(frozen=True)
class ScopeNames:
    """The names that can narrow a command, which the matrix and the policy define."""

    targets: Collection[str] = ()
    job_ids: Collection[str] = ()
    tiers: Collection[str] = ()
    runners: Collection[str] = ()


def scope_flags(text: str, names: ScopeNames) -> dict[str, str]:
    """The flags of `run` that choose what the words in `text` name. Words that name nothing are left out."""
    values: dict[str, list[str]] = {}
    for word in _WORD.findall(text)[:_MAX_WORDS]:
        if meant := _meaning(word.rstrip(".?"), names):
            values.setdefault(meant[0], []).append(meant[1])
    if "--tier" in values:
        del values["--tier"][1:]
    return {flag: ",".join(dict.fromkeys(some)) for flag, some in values.items()}


def respelled_scope(patterns: Iterable[str], names: ScopeNames) -> str:
    """The flag that chooses the targets and jobs which these patterns probably mean, or "" if they resemble none."""
    guessed = scope_flags(" ".join(patterns), names).get("--stage-list", "").split(",")
    known = [name for name in guessed if name in names.targets or name in names.job_ids]
    return f"--stage-list {','.join(known)}" if known else ""


def _meaning(word: str, names: ScopeNames) -> tuple[str, str] | None:
    """The flag that takes the word, and the word as that flag spells it."""
    jobs = _by_folded([*names.job_ids, *names.targets])
    for flag, known in (("--stage-list", jobs), ("--tier", _by_folded(names.tiers))):
        if word.casefold() in known:
            return flag, known[word.casefold()]
    if runner := _by_folded(names.runners).get(word.casefold()):
        return "--gpu-type", runner
    if _JOB_PATTERN.fullmatch(word):
        return "--stage-list", word
    if _ARCH.fullmatch(word):
        with suppress(InputError):
            return "--archs", parse_arch_list(word)[0].dotted
    targets = _by_folded(names.targets)
    # The letters are also compared in sorted order, because two that are swapped make a short name look very different.
    near = get_close_matches(word[:80].casefold(), targets, n=1, cutoff=_LEAST_SIMILARITY) or [
        name for name in targets if sorted(name) == sorted(word.casefold())
    ]
    return ("--stage-list", targets[near[0]]) if near else None


def _by_folded(names: Iterable[str]) -> dict[str, str]:
    return {name.casefold(): name for name in names}
