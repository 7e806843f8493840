"""Reads jobs' results out of an artifact. The code under test could have written it, so it is only data."""

import io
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
