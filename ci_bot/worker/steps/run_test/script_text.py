"""What the text of a `test` command shows of how it runs its tests. Where the text is unclear, more tests run."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import takewhile

_SHARD_VARIABLE = "CI_BOT_SHARD"
#: A comment, or an `echo` whose output no other command reads.
_ONLY_PRINTS = re.compile(r"(^|[;&])[ \t]*(#.*|echo\b[^\n;&|`(]*(?=$|[;&]))", re.MULTILINE)
_NAMES_A_REPORT = re.compile(r"[^\s(`]*(\.(xml|log)\b|CI_BOT_OUT)\S*|>\s*\S+")
_HIDES_OUTPUT = re.compile(r">(?!&)|\$\(|`|\|(?!\|)(?!\s*tee\b)(?<!\|\|)")
_TEST_FILE = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$|\.(c|cc|cpp|cu)$")
_PREPARES_CTEST = ("cd", "cmake", "echo", "export", "make", "mkdir", "ninja")
_RUNS_A_MODULE = re.compile(r"\s-m\s+([\w.]+)")
_FILE_OF_TOOL = {"make": "Makefile", "gmake": "Makefile", "nox": "noxfile.py", "tox": "tox.ini"}
_MAX_SCRIPTS = 500


def with_named_scripts(script: str, paths: Collection[str], read: Callable[[str], str]) -> list[str]:
    """The command, and the text of each file of the job that it names, or that such a script names in turn.

    A script may change its folder, so a name stands for every file whose path ends with it.
    """
    unread: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        unread[posixpath.basename(path)].add(path)
    texts = [script]
    for text in texts:
        for name in sorted(_file_names_in(text)):
            namesakes = unread[posixpath.basename(name)]
            for path in sorted(path for path in namesakes if f"/{path}".endswith(f"/{name}")):
                namesakes.remove(path)
                if len(texts) > _MAX_SCRIPTS:
                    return texts
                content = read(path)
                # A test may use the shard's number for a port or a file. To split its cases it needs their count too.
                if not _TEST_FILE.search(path) or f"{_SHARD_VARIABLE}S" in content:
                    texts.append(content)
    return texts


def _file_names_in(text: str) -> set[str]:
    """The end of each word that may be a path, and the files that the tools and modules in the text stand for."""
    names = {_known_end(word) for word in re.findall(r"[\w./${}-]+", text)}
    names.update(file for tool, file in _FILE_OF_TOOL.items() if tool in names)
    for module in _RUNS_A_MODULE.findall(text):
        names.update(module.replace(".", "/") + end for end in (".py", "/__main__.py"))
    return names


def _known_end(path: str) -> str:
    """What follows the last variable, `.` or `..` in a path, or its first slash if it starts with one."""
    known = takewhile(lambda part: part.strip(".") and "$" not in part, reversed(path.split("/")))
    return "/".join(reversed(list(known)))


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
