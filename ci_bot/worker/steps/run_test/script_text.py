"""What the text of a `test` command shows of how it runs its tests. Where the text is unclear, more tests run."""

import re
import shlex
from collections.abc import Callable, Collection
from contextlib import suppress

_SHARD_VARIABLE = "CI_BOT_SHARD"
#: A comment, or an `echo` whose output no other command reads.
_ONLY_PRINTS = re.compile(r"(^|[;&])[ \t]*(#.*|echo\b[^\n;&|`(]*(?=$|[;&]))", re.MULTILINE)
_NAMES_A_REPORT = re.compile(r"[^\s(`]*(\.(xml|log)\b|CI_BOT_OUT)\S*|>\s*\S+")
_HIDES_OUTPUT = re.compile(r">(?!&)|\$\(|`|\|(?!\|)(?!\s*tee\b)(?<!\|\|)")
_TEST_FILE = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$|\.(c|cc|cpp|cu)$")
_PREPARES_CTEST = ("cd", "cmake", "echo", "export", "make", "mkdir", "ninja")
_MAX_SCRIPTS = 50


def with_named_scripts(script: str, paths: Collection[str], read: Callable[[str], str]) -> list[str]:
    """The command, and the text of each file of the job that it names, or that such a script names in turn."""
    texts, unread = [script], set(paths)
    for text in texts:
        words = {re.sub(r"^(\./|\$\{?\w+\}?/)", "", word) for word in re.findall(r"[\w./${}-]+", text)}
        if words & {"make", "gmake"}:
            words.add("Makefile")
        for path in sorted(words & unread):
            unread.remove(path)
            if not _TEST_FILE.search(path) and len(texts) <= _MAX_SCRIPTS:
                texts.append(read(path))
    return texts


def splits_its_own_tests(text: str) -> bool:
    """Whether it uses the shard's number for more than a message or the name of a report."""
    if _SHARD_VARIABLE not in text:
        return False
    # What an `echo` writes to a file may be read by a later command.
    quiet = _ONLY_PRINTS.sub(lambda match: match[0].partition(">")[0] if ">" in match[0] else match[1], text)
    return _SHARD_VARIABLE in _NAMES_A_REPORT.sub("", quiet)


def may_hide_output(text: str) -> bool:
    """Whether a test program could run without showing in the log."""
    return bool(_HIDES_OUTPUT.search(_ONLY_PRINTS.sub(r"\1", text)))


def ends_with_its_only_ctest(script: str) -> bool:
    """Whether nothing is left to run once CTest has ended, and nothing before it can have failed in its place."""
    commands = [part.strip() for part in re.split(r"\n|&&|;", script.replace("\\\n", " ")) if part.strip()]
    if not commands or re.search(r"[|&`]|\$\((?!nproc\))", " ".join(commands)):
        return False
    with suppress(ValueError):
        *before, last = (shlex.split(command)[0] for command in commands)
        return last.rpartition("/")[2] == "ctest" and all(program in _PREPARES_CTEST for program in before)
    return False
