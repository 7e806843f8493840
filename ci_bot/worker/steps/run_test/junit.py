"""Reads a test's JUnit XML. The code under test wrote the files, so their number, size and depth all have limits."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from ci_bot.masking import Masker, mask_tokens
from ci_bot.model.image import Problem
from ci_bot.model.result import MAX_FAILED_TESTS, FailedTest

MAX_FILES = 20_000
MAX_BYTES = 128 << 20
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 64
MAX_CHARACTERS = 500

_HEAD_BYTES = 1 << 16
_PROLOGUE = re.compile(r"(?:[\s\0]+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE(?:[^>\[]|\[.*?\])*+>)*+", re.DOTALL)
_START_TAG = re.compile(r"<(?:[\w.-]+:)?([\w.-]+)[\s/>]")
_JUNIT_TAG = re.compile(r"<(?:[\w.-]+:)?test(?:suite|case)")
# XML forbids control characters, both raw and as references such as `&#27;`, but test runners write them anyway.
_FORBIDDEN = re.compile(
    r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]);|&#x0*(?:[0-8bcef]|1[0-9a-f]);",
    re.IGNORECASE,
)
_STRAY_BYTES_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
#: The `status` that googletest and CTest give to a disabled test.
_NOT_RUN = ("notrun", "disabled")


@dataclass
class JunitSummary:
    """The totals of all the JUnit reports of one job, and the tests that failed."""

    files: int = 0
    tests: int = 0
    skipped: int = 0
    failures: int = 0
    #: The failed tests, up to MAX_FAILED_TESTS of them.
    failed: list[FailedTest] = field(default_factory=list)
    #: Reports that could not be read to their end, and so may hide a failure.
    unread: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def add(self, element: Element, mask: Masker) -> None:
        """Counts a test or a suite. A suite has a failure of its own if its set-up failed."""
        outcomes = {_tag(child): child for child in element}
        if _tag(element) == "testcase":
            self.tests += 1
            # pytest reports an expected failure as skipped, although the test ran.
            is_skipped = "skipped" in outcomes and outcomes["skipped"].get("type") != "pytest.xfail"
            self.skipped += is_skipped or element.get("status") in _NOT_RUN
        if (failure := outcomes.get("failure", outcomes.get("error"))) is None:
            return
        self.failures += 1
        if len(self.failed) < MAX_FAILED_TESTS:
            # CTest gives the same text as the class name and as the name, and it is shown once.
            name = ".".join(filter(None, dict.fromkeys([element.get("classname"), element.get("name")])))
            message = (failure.get("message") or failure.text or "").strip()
            self.failed.append(FailedTest(mask(name)[:MAX_CHARACTERS] or "(no name)", mask(message)[:MAX_CHARACTERS]))


def read_reports(folder: Path, names: Sequence[str], mask: Masker = mask_tokens) -> JunitSummary:
    """Reads the named files, which must be regular files. XML that is not JUnit, such as coverage, is ignored."""
    summary, bytes_left = JunitSummary(), MAX_BYTES
    for name in names:
        try:
            with (folder / name).open("rb") as file:
                if not _may_be_junit(file.read(_HEAD_BYTES)):
                    continue
            summary.files += 1
            bytes_left -= (folder / name).stat().st_size
            if bytes_left < 0 or summary.files > MAX_FILES:
                limit = f"the bot reads at most {MAX_FILES:,} reports and {MAX_BYTES >> 20} MiB in all"
                summary.unread.append(_unread(name, limit, "Write fewer, or keep the tests' output out of them."))
                break
            for element in _tests_and_suites(_text((folder / name).read_bytes())):
                summary.add(element, mask)
        except (OSError, ParseError, ValueError) as error:
            remedy = "Check that the test runner lived to finish it, and that nothing else writes there."
            summary.unread.append(_unread(name, mask(str(error))[:MAX_CHARACTERS], remedy))
    if summary.failures > len(summary.failed):
        summary.warnings.append(
            Problem(f"only {len(summary.failed)} of the {summary.failures} failed tests are named.")
        )
    return summary


def _unread(name: str, cause: str, remedy: str) -> Problem:
    return Problem(f"this JUnit report cannot be read to its end, so it may hide a failure: {cause}. {remedy}", name)


def _may_be_junit(head: bytes) -> bool:
    """Tells from the start of a file whether it is a JUnit report.

    A file that ends before its first element may be a report whose writer died, so it counts as one.
    """
    text = head.decode(json.detect_encoding(head), "replace")
    body = _PROLOGUE.sub("", text, count=1)
    if root := _START_TAG.match(body):
        return root[1] in ("testsuites", "testsuite") or ("<testsuite" in body and "<testcase" in body)
    return not body or body.startswith("<") or _JUNIT_TAG.search(body) is not None


def _text(content: bytes) -> str:
    """Decodes a report, and replaces the bytes and characters at which an XML parser would stop."""
    text = content.decode(json.detect_encoding(content), "surrogateescape")
    return _FORBIDDEN.sub("?", text.translate(_STRAY_BYTES_AS_LATIN_1)).lstrip()


def _tests_and_suites(text: str) -> Iterator[Element]:
    depth = 0
    for count, (event, element) in enumerate(iterparse(_InLargePieces(text), events=("start", "end"))):
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH or count > 2 * MAX_ELEMENTS:
            raise ValueError(f"it has more than {MAX_ELEMENTS:,} elements, or {MAX_DEPTH} inside one another")
        if event == "end" and _tag(element) in ("testcase", "testsuite", "testsuites"):
            yield element
            element.clear()


class _InLargePieces:
    """A file-like object that gives the XML parser its text a million characters at a time.

    The parser, Expat, scans an unfinished token again with each new piece, so small pieces would take quadratic time.
    """

    def __init__(self, text: str) -> None:
        self._pieces = (text[start : start + (1 << 20)] for start in range(0, len(text), 1 << 20))

    def read(self, _size: int = -1, /) -> str:
        return next(self._pieces, "")


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
