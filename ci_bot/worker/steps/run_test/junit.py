"""Reads a test's JUnit XML. The code under test wrote the files, so their number, size and depth all have limits."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from ci_bot.errors import counted, quoted
from ci_bot.masking import Masker, mask_tokens
from ci_bot.model.gist import gist
from ci_bot.model.image import Problem
from ci_bot.model.result import MAX_FAILED_TESTS, FailedTest
from ci_bot.worker.steps.run_test.calls import CaseState, SeenCase
from ci_bot.worker.steps.run_test.outcomes import CaseOutcome, FailureReason, outcome_of, reason_of, tag_of

MAX_FILES = 20_000
MAX_BYTES = 128 << 20
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 64
MAX_CHARACTERS = 500
MAX_SIGNATURES = 50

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


@dataclass
class JunitSummary:
    """The totals of all the JUnit reports of one job, and the tests that failed."""

    files: int = 0
    tests: int = 0
    skipped: int = 0
    failures: int = 0
    #: The failed tests, up to MAX_FAILED_TESTS of them.
    failed: list[FailedTest] = field(default_factory=list)
    #: Reports that may hide a failure, because they could not be read to their end or count more than they describe.
    unread: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    #: By name, how each test ended, if that was asked for. Of several tests with one name, the worst is kept.
    cases: dict[str, SeenCase] | None = None
    has_failure_outside_a_test: bool = False


@dataclass
class _OpenSuite:
    """A suite whose end has not been read yet, and what has been found in it so far."""

    name: str
    failures: int = 0


class _ReportReader:
    """Adds the tests of one report after another to a summary."""

    def __init__(self, summary: JunitSummary, mask: Masker) -> None:
        self._summary, self._mask = summary, mask
        #: By the hash of a test's name, the first report and suite that had the name. It is None if several had it.
        self._homes: dict[int, tuple[str, str] | None] = {}
        #: For each of the summary's failed tests, the hash of its name, its report and its suite.
        self._origins: list[tuple[int, str, str]] = []

    def read(self, report: str, text: str) -> None:
        suites = [_OpenSuite("")]
        for event, element in _tests_and_suites(text):
            is_suite = tag_of(element) != "testcase"
            if event == "end":
                self._add(element, report, suites)
                if is_suite:
                    self._check_count(element, report, suites.pop())
            elif is_suite:
                suites.append(_OpenSuite(element.get("name", "")))

    def _add(self, element: Element, report: str, suites: list[_OpenSuite]) -> None:
        outcome, summary, suite = outcome_of(element), self._summary, suites[-1]
        # CTest gives the same text as the class name and as the name, and it is shown once.
        name = ".".join(filter(None, dict.fromkeys([element.get("classname"), element.get("name")])))
        # googletest reports a failure outside any test as a test without a name.
        is_a_test = bool(name) and tag_of(element) == "testcase"
        name = name or (f"{suite.name} (set-up or tear-down)" if suite.name else "(no name)")
        if summary.cases is not None and is_a_test:
            self._keep_case(summary.cases, name, element, outcome)
        if tag_of(element) == "testcase":
            summary.tests += 1
            summary.skipped += outcome.is_skipped
            if self._homes.setdefault(hash(name), (report, suite.name)) != (report, suite.name):
                self._homes[hash(name)] = None
        if not outcome.failures:
            return
        summary.failures += 1
        summary.has_failure_outside_a_test |= not is_a_test
        for enclosing in suites:
            enclosing.failures += len(outcome.failures)
        if len(summary.failed) < MAX_FAILED_TESTS:
            reasons = [reason_of(failure, element, self._mask) for failure in outcome.failures[:MAX_SIGNATURES]]
            home = gist(f"{report} {suite.name}")
            summary.failed.append(failed_test(self._mask(name), home, reasons, len(outcome.failures)))
            self._origins.append((hash(name), report, suite.name))

    def _keep_case(self, cases: dict[str, SeenCase], name: str, element: Element, outcome: CaseOutcome) -> None:
        state: CaseState = "failed" if outcome.failures else "skipped" if outcome.is_skipped else "passed"
        if name not in cases or state == "failed" or cases[name].state == "passed":
            message = reason_of(outcome.failures[0], element, self._mask).shown if outcome.failures else ""
            cases[name] = SeenCase(name, state, message[:MAX_CHARACTERS])

    def _check_count(self, element: Element, report: str, suite: _OpenSuite) -> None:
        """Notes failures that a suite counts and does not describe. Catch2 describes only the first of each test."""
        counts = (element.get(key, "") for key in ("failures", "errors"))
        undescribed = sum(int(count) for count in counts if re.fullmatch("[0-9]{1,9}", count)) - suite.failures
        # The count of the whole report repeats those of its suites, so it matters only if they show nothing.
        is_news = tag_of(element) == "testsuite" or not (suite.failures or self._summary.unread)
        if is_news and undescribed > 0:
            name = quoted(self._mask(suite.name))
            message = f"the suite {name} counts {counted(undescribed, 'failure')} that it does not describe."
            if len(self._summary.unread) < MAX_FAILED_TESTS:
                self._summary.unread.append(Problem(f"{message} Run it without the JUnit reporter to see all.", report))

    def tell_namesakes_apart(self) -> None:
        """Adds the report and the suite to the name of each failed test that shares its name with another test."""
        for position, (key, report, suite) in enumerate(self._origins):
            if key in self._homes and self._homes[key] is None:
                test = self._summary.failed[position]
                home = self._mask(", ".join(filter(None, [report, suite])))[:MAX_CHARACTERS]
                self._summary.failed[position] = replace(test, name=f"{test.name} ({home})")


def failed_test(name: str, home: str, reasons: Sequence[FailureReason], count: int) -> FailedTest:
    shown = " | ".join(dict.fromkeys(reason.shown for reason in reasons))
    texts = [gist(text) for reason in reasons for text in reason.details or [reason.shown]]
    # Whatever is beyond the limit shares the last signature, so that a difference there still shows.
    if len(texts) > MAX_SIGNATURES or count > len(reasons):
        texts[MAX_SIGNATURES - 1 :] = [repr((count, sorted(texts[MAX_SIGNATURES - 1 :])))]
    return FailedTest(
        name[:MAX_CHARACTERS],
        (f"{count} failures: {shown}" if count > 1 else shown)[:MAX_CHARACTERS],
        tuple(hashlib.sha256(ascii((name, home, text)).encode()).hexdigest()[:10] for text in texts),
    )


def read_reports(
    folder: Path, names: Sequence[str], mask: Masker = mask_tokens, *, keep_cases: bool = False
) -> JunitSummary:
    """Reads the named files, which must be regular files. XML that is not JUnit, such as coverage, is ignored."""
    summary, bytes_left = JunitSummary(cases={} if keep_cases else None), MAX_BYTES
    reader = _ReportReader(summary, mask)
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
            reader.read(name, _text((folder / name).read_bytes()))
        except (OSError, ParseError, ValueError) as error:
            remedy = "Check that the test runner lived to finish it, and that nothing else writes there."
            summary.unread.append(_unread(name, mask(str(error))[:MAX_CHARACTERS], remedy))
    reader.tell_namesakes_apart()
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


def _tests_and_suites(text: str) -> Iterator[tuple[str, Element]]:
    """Yields the "start" and the "end" of each. An element has its children only at its end."""
    depth = 0
    for count, (event, element) in enumerate(iterparse(_InLargePieces(text), events=("start", "end"))):
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH or count > 2 * MAX_ELEMENTS:
            raise ValueError(f"it has more than {MAX_ELEMENTS:,} elements, or {MAX_DEPTH} inside one another")
        if tag_of(element) in ("testcase", "testsuite", "testsuites"):
            yield event, element
            if event == "end":
                element.clear()


class _InLargePieces:
    """A file-like object that gives the XML parser its text a million characters at a time.

    The parser, Expat, scans an unfinished token again with each new piece, so small pieces would take quadratic time.
    """

    def __init__(self, text: str) -> None:
        self._pieces = (text[start : start + (1 << 20)] for start in range(0, len(text), 1 << 20))

    def read(self, _size: int = -1, /) -> str:
        return next(self._pieces, "")
