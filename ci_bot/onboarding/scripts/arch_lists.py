"""Finds the arch lists in build scripts, and chooses the one that speaks for the project."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from ci_bot.model.arch import Arch
from ci_bot.onboarding.files import is_beside_the_product
from ci_bot.onboarding.scripts.arch_words import ARCH_FLAG, ARCH_VARIABLE, GpuCode, all_of, code_of_flags, code_of_word
from ci_bot.onboarding.scripts.cmake import cmake_calls, with_values
from ci_bot.onboarding.scripts.text import BuildScripts, is_cmake, line_at

_TORCH_LIST = re.compile(r"TORCH_CUDA_ARCH_LIST", re.IGNORECASE)
_CMAKE_LIST = re.compile(r"CUDAARCHS|CUDA_ARCHITECTURES")
_ASSIGNMENT = re.compile(r"""(?:(?<![\w$-])|-D)(\w+)(?::STRING)?["']?(?:[ \t]*[:?+]*=|:-|:(?=\s)|[ \t]+(?=["'\d]))""")
_WORD = re.compile(r"\$\{\w+:?[-+=]|\$[{(]\w+[})]|\$\w+|[\w.+][\w.+-]*")
_SHELL_VARIABLE = re.compile(r"""^\s*(?:export |ARG |ENV )?(\w+)\s*[:?]?=\s*["']?([\w.+; -]+)["']?\s*$""", re.MULTILINE)
_SEPARATORS = re.compile(r"[\s;,]+")
#: No arch list is longer than this many characters.
_MAX_LENGTH = 2000


class ListKind(IntEnum):
    """How a script gives its architectures. The smaller, the surer it is that they are the project's list."""

    STANDARD_VARIABLE = 0
    FLAGS = 1
    OWN_VARIABLE = 2


@dataclass(frozen=True)
class ArchListInScript:
    """All the architectures that one script gives in one way, and the first line that does."""

    code: GpuCode
    path: str
    line: int
    kind: ListKind

    @property
    def archs(self) -> tuple[Arch, ...]:
        return self.code.archs


_Mention = tuple[ListKind, int, GpuCode]


def arch_lists(scripts: BuildScripts) -> list[ArchListInScript]:
    """Returns every script's list, with the best first. Those of tests and examples come last.

    Of lists that are otherwise as good, the one with the newest GPU wins. A project that has a list for each toolkit
    thus gets that of its newest toolkit.
    """
    found = [each for path, code in scripts.code.items() for each in lists_in(path, code)]

    def rank(each: ArchListInScript) -> tuple[int, ...]:
        place = (is_beside_the_product(each.path), each.kind, each.path.count("/"))
        return (*place, -each.archs[-1].number, -len(each.archs))

    return sorted(found, key=rank)


def lists_in(path: str, code: str) -> Iterator[ArchListInScript]:
    """Adds up what a script says, because a list is often appended to, or set in several branches."""
    read = _in_cmake if is_cmake(path) else _in_python if path.endswith(".py") else _in_text
    mentions = [mention for mention in (*read(code), *_in_flags(code)) if mention[2]]
    for kind in ListKind:
        if own := [mention for mention in mentions if mention[0] == kind]:
            yield ArchListInScript(all_of(each for _, _, each in own), path, own[0][1], kind)


def code_of_list(text: str, *, cmake: bool = False) -> GpuCode:
    return all_of(code_of_word(word, cmake=cmake) for word in _SEPARATORS.split(text) if word)


def _kind_of(variable: str) -> ListKind | None:
    if _TORCH_LIST.search(variable) or _CMAKE_LIST.search(variable):
        return ListKind.STANDARD_VARIABLE
    return ListKind.OWN_VARIABLE if ARCH_VARIABLE.search(variable) else None


def _in_flags(code: str) -> Iterator[_Mention]:
    for number, line in enumerate(code.split("\n"), 1):
        if "arch" in line or "code" in line:
            yield ListKind.FLAGS, number, code_of_flags(line)


def _in_cmake(code: str) -> Iterator[_Mention]:
    values: dict[str, str] = {}
    for call in cmake_calls(code):
        if call.assignment:
            variable, words = call.assignment
            text = with_values(";".join(words), values)
            values[variable] = f"{values.get(variable, '')};{text}"[:_MAX_LENGTH]
        elif "CUDA_ARCHITECTURES" in call.arguments:
            variable = "CUDA_ARCHITECTURES"
            text = with_values(";".join(call.arguments[call.arguments.index(variable) + 1 :]), values)
            # The list ends where the name of the next property starts.
            text = re.split(r";[A-Z]", text, maxsplit=1)[0]
        else:
            continue
        if (kind := _kind_of(variable)) is not None:
            yield kind, call.line, code_of_list(text, cmake=bool(_CMAKE_LIST.search(variable)))


def _in_python(code: str) -> Iterator[_Mention]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        yield from _in_text(code)
        return
    simple = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)
    for statement in sorted((node for node in ast.walk(tree) if isinstance(node, simple)), key=lambda n: n.lineno):
        texts = list(_constants(statement))
        names = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if kinds := [kind for kind in map(_kind_of, [*names, *filter(str.isidentifier, texts)]) if kind is not None]:
            lists = (text for text in texts if all(map(code_of_word, filter(None, _SEPARATORS.split(text)))))
            yield min(kinds), statement.lineno, all_of(map(code_of_list, lists))
    yield from (each for each in _in_text(code) if each[0] == ListKind.STANDARD_VARIABLE)


def _constants(statement: ast.AST) -> Iterator[str]:
    """Yields the strings and whole numbers of a statement, but not those that it only compares or prints."""
    waiting = [statement]
    while waiting:
        node = waiting.pop()
        is_sum = isinstance(getattr(node, "op", None), ast.Add)
        if isinstance(node, ast.Constant):
            yield str(node.value)
        elif is_sum or not isinstance(node, ast.Compare | ast.JoinedStr | ast.BinOp):
            waiting += reversed(list(ast.iter_child_nodes(node)))


def _in_text(code: str) -> Iterator[_Mention]:
    """Reads assignments in shell scripts, Dockerfiles, makefiles and YAML, which may go on over several lines."""
    values = dict(_SHELL_VARIABLE.findall(code))
    without_flags = ARCH_FLAG.sub(lambda flag: re.sub(r"\S", "x", flag[0]), code)
    for assignment in _ASSIGNMENT.finditer(without_flags):
        if (kind := _kind_of(assignment[1])) is None:
            continue
        cmake, found = bool(_CMAKE_LIST.search(assignment[1])), GpuCode()
        for word in _WORD.findall(without_flags[assignment.end() :][:_MAX_LENGTH]):
            if word.startswith("$"):
                found |= code_of_list(values.get(word.strip("${}()"), ""), cmake=cmake)
            elif more := code_of_word(word, cmake=cmake):
                found |= more
            else:
                break
        yield kind, line_at(code, assignment.start()), found
