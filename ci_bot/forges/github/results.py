"""Reads a job's result or its log. Neither is trusted, because the code under test can write both."""

import io
import re
import zipfile
import zlib
from contextlib import suppress

from ci_bot.errors import InputError
from ci_bot.model.result import JobResult
from ci_bot.model.wire import from_json

#: The workflow's `report` job merges a run's job results into this artifact, so that one download gets them all.
MERGED_ARTIFACT = "ci-bot-results"
MAX_ARTIFACT_BYTES = 32 << 20
MAX_UNPACKED_BYTES = 128 << 20
MAX_RESULTS = 1024
LOG_TAIL_CHARACTERS = 4000
_TIMESTAMP = re.compile(r"^[0-9-]{10}T[0-9:.]+Z ", re.MULTILINE)


def log_tail(log: bytes) -> str:
    """The end of the log up to the first error that the runner noted. What follows that is only the clean-up."""
    before, _, after = log.decode("utf-8-sig", errors="replace").partition("##[error]")
    return _TIMESTAMP.sub("", before[-LOG_TAIL_CHARACTERS:] + after.partition("\n")[0][:LOG_TAIL_CHARACTERS])


def results_in(artifact: bytes) -> list[JobResult]:
    """A result that is damaged or too large is left out. The comment then says less, and the gate stays the same."""
    results, room = [], MAX_UNPACKED_BYTES
    damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, InputError)
    with suppress(*damage), zipfile.ZipFile(io.BytesIO(artifact)) as archive:
        for member in archive.infolist()[:MAX_RESULTS]:
            # Only for these two methods does zipfile stop unpacking at the size that it is asked for.
            if member.file_size <= room and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                room -= member.file_size
                with suppress(*damage), archive.open(member) as file:
                    results.append(from_json(JobResult, file.read(member.file_size), member.filename))
    return results
