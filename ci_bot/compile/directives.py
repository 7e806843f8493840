"""Scans the text of a source or header for preprocessor directives, without running a preprocessor.

The scan ignores `#if`, so it reports every include that the file may use under any condition. The compile cache and
`ci-bot init` both use it.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE_CONTINUATION = re.compile(rb"\\\r?\n")
# Literals are matched too, so that the `//` in "http://" does not start a comment. Only a literal fills the group.
_COMMENT_OR_LITERAL = re.compile(
    rb"""//.*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|("(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]|\\.)')"""
)
_HEADER_NAME = rb'\s*(?P<opening>[<"])(?P<name>[^<>"\n\0]+)[>"]'
_INCLUDE = re.compile(rb"#[ \t]*(?P<keyword>include|include_next|import)" + _HEADER_NAME)
# Libraries wrap __has_include in macros of their own, such as FMT_HAS_INCLUDE.
_HAS_INCLUDE = rb"_(?:has_include|HAS_INCLUDE)\w*+\s*\("
_TESTED = re.compile(_HAS_INCLUDE + _HEADER_NAME)
_WRAPPER_DEFINITION = re.compile(rb"#[ \t]*define[ \t]+\w*?" + _HAS_INCLUDE + rb".*")
_UNPREDICTABLE = {
    "the date or the time": re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__"),
    "#embed": re.compile(rb"#[ \t]*embed\b"),
    "__has_include on a macro": re.compile(_HAS_INCLUDE + rb'\s*+[^<"]'),
}
_ONCE = re.compile(rb"pragma[ \t]+once")


class IncludeDirective(NamedTuple):
    """One place where a file may include a header."""

    name: str
    #: True for `"name"`, and false for `<name>`.
    is_quoted: bool
    #: True for an `#include` that starts its line. False for `#include_next`, `#import`, and anything later in a line,
    #: which is most likely the text of a string. The compile cache counts those too, because a name too many costs it
    #: at worst a miss, and a name too few could give a stale hit.
    is_ordinary: bool


class PreprocessorDirectives(NamedTuple):
    """What the compile cache needs to know about the text of one file."""

    #: The name of every header that the file may include.
    included: tuple[str, ...]
    #: The names that it tests for with `__has_include`.
    tested: tuple[str, ...]
    #: Something that it uses whose value the cache cannot track, such as "the date or the time". Empty if none.
    unpredictable: str
    #: Whether it has `#pragma once`.
    once: bool


def without_comments(text: bytes) -> bytes:
    """The code as the preprocessor sees it: continued lines are joined, and each comment becomes a space."""
    parts = _COMMENT_OR_LITERAL.split(_LINE_CONTINUATION.sub(b"", text))
    return b"".join([b" " if part is None else part for part in parts])


def find_includes(code: bytes) -> Iterator[IncludeDirective]:
    """Every include that spells out its header's name, in order. `code` is a result of `without_comments`."""
    previous_end = 0
    for match in _INCLUDE.finditer(code):
        before = code[previous_end : match.start()].rstrip(b" \t")
        starts_line = before.endswith(b"\n") or not (before or previous_end)
        previous_end = match.end()
        is_ordinary = starts_line and match["keyword"] == b"include"
        yield IncludeDirective(os.fsdecode(match["name"]), match["opening"] == b'"', is_ordinary)


def read_directives(text: bytes) -> PreprocessorDirectives:
    code = without_comments(text)
    # The definition of a wrapper applies `__has_include` to its own parameter, which is harmless.
    without_wrappers = _WRAPPER_DEFINITION.sub(b"", code)
    return PreprocessorDirectives(
        tuple(include.name for include in find_includes(code)),
        tuple(os.fsdecode(match["name"]) for match in _TESTED.finditer(_LINE_CONTINUATION.sub(b"", text))),
        next((what for what, pattern in _UNPREDICTABLE.items() if pattern.search(without_wrappers)), ""),
        _ONCE.search(code) is not None,
    )
