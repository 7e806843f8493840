"""The failed tests that JUnit XML names. The files come from the code under test, so every part of this is bounded."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from ci_bot.model.image import Problem
from ci_bot.model.result import MAX_FAILED_TESTS, FailedTest

MAX_FILES = 1000
MAX_BYTES = 32 << 20
MAX_ELEMENTS = 500_000
MAX_DEPTH = 64
MAX_CHARACTERS = 500


@dataclass
class Report:
    """What all the files say together."""

    tests: int = 0
    skipped: int = 0
    failures: int = 0
    #: The first MAX_FAILED_TESTS of them.
    failed: list[FailedTest] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def add(self, case: Element) -> None:
        outcomes = {_tag(child): child for child in case}
        self.tests += 1
        self.skipped += "skipped" in outcomes
        if (failure := outcomes.get("failure", outcomes.get("error"))) is None:
            return
        self.failures += 1
        if len(self.failed) < MAX_FAILED_TESTS:
            group, name = case.get("classname", ""), case.get("name", "")
            # CTest gives a test's name twice.
            parts = filter(None, dict.fromkeys([group, name]))
            message = (failure.get("message") or failure.text or "").strip()
            self.failed.append(FailedTest(".".join(parts)[:MAX_CHARACTERS] or "(no name)", message[:MAX_CHARACTERS]))


def read_reports(folder: Path, names: Sequence[str]) -> Report:
    """Reads these regular files. XML of another kind is passed over; what cannot be read gives a warning."""
    report, room = Report(), MAX_BYTES
    if len(names) > MAX_FILES:
        report.warnings.append(Problem(f"only {MAX_FILES} of the test's {len(names)} XML files were read."))
    for name in names[:MAX_FILES]:
        try:
            if (size := (folder / name).stat().st_size) > room:
                raise ValueError(f"a test's XML may be {MAX_BYTES >> 20} MiB in all")
            room -= size
            for case in _cases(folder / name):
                report.add(case)
        except (OSError, ParseError, ValueError, LookupError) as error:
            reason = str(error)[:MAX_CHARACTERS]
            report.warnings.append(Problem(f"not read to its end as JUnit XML: {reason}.", name))
    if report.failures > len(report.failed):
        report.warnings.append(Problem(f"only {len(report.failed)} of the {report.failures} failed tests are named."))
    if report.tests and report.skipped == report.tests:
        report.warnings.append(Problem(f"every test was skipped ({report.tests} in all), so this job tested nothing."))
    return report


def _cases(file: Path) -> Iterator[Element]:
    depth = 0
    # Expat scans an unfinished token again with each piece, so small pieces would take quadratic time.
    for count, (event, element) in enumerate(iterparse(_InLargePieces(file.read_bytes()), events=("start", "end"))):
        if count == 0 and _tag(element) not in ("testsuites", "testsuite"):
            return
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH or count > 2 * MAX_ELEMENTS:
            raise ValueError(f"it has more than {MAX_ELEMENTS} elements, or {MAX_DEPTH} inside one another")
        if event == "end" and _tag(element) == "testcase":
            yield element
            element.clear()


class _InLargePieces(io.BytesIO):
    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(1 << 18)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
