"""A bytes key says what a test job really tests: its own inputs, and the loaded bytes of the build that it needs.

Two commits give a test different fingerprints as soon as a comment in a source of its build differs. They give it the
same bytes key, so one result serves both. The key is part of the job's name on GitHub. This is a stored format.

A key rests on what a build says of itself. So a key from a fork's pipeline ends in the number of the pull request, as
in `5be0c1d2e3f40718#12`, and only that pull request believes it.
"""

import hashlib
from dataclasses import dataclass, field

_DIGITS = 16
#: A digest of loaded bytes, and a key.
DIGEST_PATTERN = "[0-9a-f]{64}"
KEY_PATTERN = rf"[0-9a-f]{{{_DIGITS}}}(?:#\d+)?"


@dataclass(frozen=True)
class BytesCheck:
    """What the plan knows about a test job whose bytes key can be worked out only when its build has ended."""

    #: The test's fingerprint, with that of its build left out.
    basis: str
    #: By bytes key, without a fork's number, the run whose pass the job takes if it turns out to have that key.
    passes: dict[str, int] = field(default_factory=dict)
    #: The digest of the build's loaded bytes, if the build is reused and so does not run.
    kept_digest: str = ""
    #: The same for the build of a benchmark's baseline.
    kept_base_digest: str = ""


def bytes_key(basis: str, digest: str, fork_pull: int | None) -> str:
    key = hashlib.sha256(f"{basis} {digest}".encode()).hexdigest()[:_DIGITS]
    return f"{key}#{fork_pull}" if fork_pull else key


def without_fork(key: str) -> str:
    return key.partition("#")[0]


def is_believed_by(key: str, pull: int | None) -> bool:
    """Whether a pipeline of this pull request, or with None any other pipeline, may rely on the key."""
    return key.partition("#")[2] in ("", str(pull))
