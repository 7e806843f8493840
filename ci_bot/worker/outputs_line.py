"""Writes the `outputs` line for files that one job built, so that it also fits the target's other jobs."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from ci_bot import globs
from ci_bot.model.fields import MAX_STARS_IN_A_NAME
from ci_bot.model.job import Job

#: The comment cuts a warning short after 500 characters, and half a line cannot be pasted.
_MAX_CHARACTERS = 260
_MAX_ALIKE = 3
_PLAIN_IN_YAML = re.compile(r"[A-Za-z_][\w./*+-]*", re.ASCII)
_ENDING = re.compile(r"\.(?:so\*?|a|o|whl|cubin|ptx|fatbin|cubin\.tar\.zst)$")
#: The parts of a path that change with the version of the project or of Python, or with the architecture.
_VARYING = (
    (re.compile(r"-[^/]*\.whl$"), "-*.whl"),
    (re.compile(r"\.so(?:\.\d+)+$"), ".so*"),
    (re.compile(r"\.cpython-[^/]*\.so$"), ".*.so"),
    (re.compile(r"(?<=/)(lib|temp)\.linux-[^/]*"), r"\1.*"),
    (re.compile(r"(?<![a-z])(sm_?|compute_)\d{2,3}(?!\d)(?:[af](?![a-z\d]))?"), r"\1*"),
)


def outputs_advice(chosen: Sequence[str], written: Sequence[str], job: Job) -> str:
    """Returns a sentence with the keys to paste. `chosen` are the files to name, among all that the command wrote."""
    everything = _merged(list(dict.fromkeys(_pattern_for(path, job) for path in chosen)))
    patterns = everything[:1]
    while len(patterns) < len(everything) and len(_as_list(everything[: len(patterns) + 1])) <= _MAX_CHARACTERS:
        patterns = everything[: len(patterns) + 1]
    matched = globs.select(globs.with_contents(patterns), sorted(written))
    keys = f"`outputs: {_as_list(patterns)}`"
    if len({posixpath.basename(path) for path in matched}) < len(matched):
        keys += f" and `outputs_root: {_as_scalar(_common_folder(patterns))}`"
    left_out = len(set(chosen).difference(matched))
    return f"Add to the target: {keys}" + (f". That leaves out {left_out} more with GPU code." if left_out else "")


def _pattern_for(path: str, job: Job) -> str:
    # A question mark stands for any character that a pattern would take for something else.
    pattern = re.sub(r"[*?\[\]\\`]|^[!~]|[^ -~]", "?", path)
    for part, replacement in _VARYING:
        pattern = part.sub(replacement, pattern)
    spellings = [text for arch in job.archs for text in _spellings(str(arch), arch.dotted, arch.digits, arch.number)]
    for text in sorted(spellings, key=len, reverse=True):
        pattern = re.sub(rf"(?<!\d)(?!(?<=x)86[_-]64){re.escape(text)}(?:-real)?(?!\d)", "*", pattern)
    for value in job.axes.values():
        pattern = re.sub(
            rf"(?<![A-Za-z\d]){re.escape(value)}(?![A-Za-z\d])|(?<=\D){_digits(value)}(?!\d)", "*", pattern
        )
    names = [re.sub(r"\*(?:[;_-]?\*)+", "*", name) for name in pattern.split("/")]
    return "/".join(name if name.count("*") <= MAX_STARS_IN_A_NAME else re.sub(r"\*.*\*", "*", name) for name in names)


def _spellings(entry: str, dotted: str, digits: str, number: int) -> list[str]:
    return [entry, dotted, dotted.replace(".", "_"), digits, str(number)]


def _digits(value: str) -> str:
    """Returns a regular expression for a value that is a number, as in `cuda12.8`. Any other value gives no match."""
    return re.escape(value) if re.fullmatch(r"[\d.]+", value) else "(?!)"


def _merged(patterns: list[str]) -> list[str]:
    """Replaces many patterns that have one ending with a single one: first within a folder, then across folders."""
    alike = defaultdict(list)
    for pattern in patterns:
        alike[posixpath.dirname(pattern), _ending(pattern) or f"/{pattern}"].append(pattern)
    patterns = [
        pattern
        for (folder, ending), some in alike.items()
        for pattern in (some if len(some) <= _MAX_ALIKE else [posixpath.join(folder, f"*{ending}")])
    ]
    if len(_as_list(patterns)) <= _MAX_CHARACTERS:
        return patterns
    alike.clear()
    for pattern in patterns:
        alike[pattern.partition("/")[0], (_ending(pattern) if "/" in pattern else "") or f"/{pattern}"].append(pattern)
    return [
        pattern
        for (_, ending), some in alike.items()
        for pattern in (some if len(some) <= _MAX_ALIKE else [f"{posixpath.commonpath(some)}/**/*{ending}"])
    ]


def _ending(pattern: str) -> str:
    return match[0] if (match := _ENDING.search(pattern)) else ""


def _common_folder(patterns: Sequence[str]) -> str:
    """Returns the deepest folder that holds whatever the patterns match. Its path has no wildcard."""
    return posixpath.commonpath([posixpath.dirname(re.split(r"[*?]", pattern)[0]) for pattern in patterns]) or "."


def _as_list(patterns: Sequence[str]) -> str:
    return f"[{', '.join(map(_as_scalar, patterns))}]"


def _as_scalar(text: str) -> str:
    return text if _PLAIN_IN_YAML.fullmatch(text) else json.dumps(text)
