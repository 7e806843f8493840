"""What a job left behind: its result in an artifact, or its log. The code under test could write either."""

import io
import re
import zipfile
import zlib
from contextlib import suppress

from ci_bot.errors import InputError
from ci_bot.model.result import JobResult
from ci_bot.model.wire import from_json

#: What the workflow's report job merges a run's results into, so that one download serves any number of jobs.
MERGED_ARTIFACT = "ci-bot-results"
MAX_ARTIFACT_BYTES = 32 << 20
MAX_UNPACKED_BYTES = 128 << 20
MAX_RESULTS = 1024
LOG_TAIL_CHARACTERS = 4000
_TIMESTAMP = re.compile(r"^[0-9-]{10}T[0-9:.]+Z ", re.MULTILINE)


def log_tail(log: bytes) -> str:
    """Up to the first error that the runner noted: what follows is its cleaning up."""
    before, _, after = log.decode("utf-8-sig", errors="replace").partition("##[error]")
    return _TIMESTAMP.sub("", before[-LOG_TAIL_CHARACTERS:] + after.partition("\n")[0][:LOG_TAIL_CHARACTERS])


def results_in(artifact: bytes) -> list[JobResult]:
    """What is damaged, or past the limits, is left out: the comment then has less to say, and the gate is the same."""
    results, room = [], MAX_UNPACKED_BYTES
    damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, InputError)
    with suppress(*damage), zipfile.ZipFile(io.BytesIO(artifact)) as archive:
        for member in archive.infolist()[:MAX_RESULTS]:
            # zipfile holds only these two methods to the size that it is asked for.
            if member.file_size <= room and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                room -= member.file_size
                with suppress(*damage), archive.open(member) as file:
                    results.append(from_json(JobResult, file.read(member.file_size), member.filename))
    return results
