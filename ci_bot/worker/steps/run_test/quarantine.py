"""Tells which tests the policy's `quarantine` names."""

import re
from collections.abc import Mapping

from ci_bot.worker.steps.run_test.calls import SeenCase


class Quarantine:
    """Only `*` and `?` are wildcards, as in googletest. Brackets are not, because pytest's ids have them."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self._reasons = {_as_regex(pattern): reason for pattern, reason in reasons.items()}
        self.regexes = list(self._reasons)
        #: The patterns that a googletest's name can match. In its filter, a `:` or a `-` would have another meaning.
        self.googletest_patterns = [pattern for pattern in reasons if re.fullmatch(r"[\w./*?]+", pattern)]

    def reason_for(self, case: SeenCase) -> str | None:
        names = {case.name, case.junit_name or case.name}
        matches = (why for regex, why in self._reasons.items() for name in names if re.fullmatch(regex, name))
        return next(matches, None)

    def covers(self, case: SeenCase) -> bool:
        """Whether the test is quarantined, and any failure of it is its own."""
        return self.reason_for(case) is not None and not case.failed_in_teardown


def _as_regex(pattern: str) -> str:
    return "(?s)" + "".join({"*": ".*", "?": "."}.get(char) or re.escape(char) for char in re.sub(r"\*+", "*", pattern))
