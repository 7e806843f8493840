"""Tells how one test of a JUnit report ended, and why. Each test runner has its own way to write that."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from ci_bot.masking import Masker
from ci_bot.model.gist import lines_of_failure

#: The `status` that googletest and CTest give to a test that did not start.
_NOT_RUN = ("notrun", "disabled")
# Catch2 puts this in a <skipped> before a failure that the test's tags allow. The whole message must match, because
# googletest and pytest also write <skipped> beside a failure, and that failure is real.
_CATCH2_ALLOWS_FAILURE = re.compile(r"(TEST_CASE )?tagged (with )?!(mayfail|shouldfail)")
#: These are the reasons for which CTest leaves a test out and still passes.
_CTEST_SKIPS = ("SKIP_", "Disabled")
_SAYS_NOTHING = re.compile(r"((collection|internal|test) )?(failed|failure|error)\.?|", re.IGNORECASE)
_PYTEST_ERROR_LINE = re.compile(r"^E {3,}(.+)", re.MULTILINE)
_PYTEST_FAILING_LINE = re.compile(r"^> {3,}(.+)", re.MULTILINE)
_GOOGLETEST_FAILURE = re.compile(r"^\S+:\d+: Failure\n(?:[^\[\n].*\n){1,8}", re.MULTILINE)
_LAST_LINES_SHOWN = 3
_LONGEST_TEXT = 1 << 20


@dataclass(frozen=True)
class CaseOutcome:
    """How one test ended."""

    #: The elements that each describe one failure.
    failures: tuple[Element, ...] = ()
    is_skipped: bool = False
    #: The test failed as its author said it might. So it ran, and it does not fail the job.
    failed_as_expected: bool = False


@dataclass(frozen=True)
class FailureReason:
    """Why a test failed."""

    shown: str
    #: The texts that tell this failure from another one of the same test. If there are none, `shown` does that.
    details: tuple[str, ...] = ()


def tag_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def outcome_of(case: Element) -> CaseOutcome:
    """`case` is a test or a suite. A suite has a failure of its own if its set-up failed."""
    failures = tuple(child for child in case if tag_of(child) in ("failure", "error"))
    if tag_of(case) != "testcase":
        return CaseOutcome(failures)
    skips = [child for child in case if tag_of(child) == "skipped"]
    if any(_CATCH2_ALLOWS_FAILURE.fullmatch(skip.get("message", "")) and not skip.get("type") for skip in skips):
        return CaseOutcome(failed_as_expected=True)
    if failures := failures or tuple(skip for skip in skips if _ctest_could_not_start(case, skip)):
        return CaseOutcome(failures)
    if case.get("status") in ("fail", "failed"):
        return CaseOutcome((Element("failure"),))
    if any(map(_is_xfail_that_ran, skips)):
        return CaseOutcome(failed_as_expected=True)
    return CaseOutcome(is_skipped=bool(skips) or case.get("status") in _NOT_RUN)


def _is_xfail_that_ran(skip: Element) -> bool:
    return skip.get("type") == "pytest.xfail" and not skip.get("message", "").startswith("[NOTRUN]")


def _ctest_could_not_start(case: Element, skip: Element) -> bool:
    """CTest prints "Not Run" for such a test and fails, but its report calls the test skipped.

    googletest has the same `status` for a disabled test, and differs in that it also writes a `result`.
    """
    message = skip.get("message", "")
    is_ctests = case.get("status") == "notrun" and case.get("result") is None and bool(message)
    return is_ctests and not message.startswith(_CTEST_SKIPS)


def reason_of(failure: Element, case: Element, mask: Masker) -> FailureReason:
    """Finds the reason in the failure's message, in its text or in the test's output, whichever has it."""
    message, text = (mask(part or "").strip()[:_LONGEST_TEXT] for part in (failure.get("message"), failure.text))
    if tag_of(failure) == "skipped":
        return FailureReason(f"Not Run: {_output_of(case, mask) or message}")
    if text.startswith("FAILED:"):
        # Catch2's message is the bare expression. Its text adds the values and the place.
        return FailureReason(" ".join(text.removeprefix("FAILED:").split()))
    is_ctests = case.get("status") == "fail"
    if not (is_ctests or _SAYS_NOTHING.fullmatch(message)):
        return FailureReason(message, (" ".join([message, *_PYTEST_FAILING_LINE.findall(text)]),))
    if text:
        return FailureReason(_joined(message, " ".join(_PYTEST_ERROR_LINE.findall(text)) or text))
    # One of CTest's tests is often a whole program with many tests of its own, so each line about a failure counts.
    output = _output_of(case, mask)
    lines = lines_of_failure(output)
    telling = _GOOGLETEST_FAILURE.findall(output) or lines or output.splitlines()[-_LAST_LINES_SHOWN:]
    return FailureReason(_joined(message, " ".join(" ".join(telling).split())), (message, *(lines or telling)))


def _output_of(case: Element, mask: Masker) -> str:
    texts = (child.text or "" for child in case if tag_of(child) in ("system-out", "system-err"))
    return mask("\n".join(texts)).strip()[-_LONGEST_TEXT:]


def _joined(message: str, more: str) -> str:
    return ": ".join(filter(None, dict.fromkeys([message, more])))
