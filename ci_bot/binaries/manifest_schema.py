"""The fields of `manifest.json` and their types, as pydantic models.

They are apart from `manifest.py` because pydantic takes about as long to import as the rest of `ci-bot verify` takes to
start. So this module is imported only when there is a manifest to parse.
"""

import re
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ci_bot.binaries.limits import damaged
from ci_bot.errors import quoted

_SHA256 = re.compile(r"[0-9a-f]{64}")


class _JsonObject(BaseModel):
    """The base of the models below."""

    # No value is converted: "7" and true are not sizes. Unknown keys are ignored.
    model_config = ConfigDict(strict=True)

    @classmethod
    def checked(cls, data: dict[str, object]) -> Self:
        """Validates parsed JSON. Raises BadBinary, which names the first key that is wrong."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            key = error.errors()[0]["loc"][-1]
            # The location ends in a number if an item of `files` is not an object. Such an item lacks its first key.
            raise damaged(f'"{key if isinstance(key, str) else "path"}" is missing or of the wrong type') from None


class ManifestVersionJson(_JsonObject):
    """The version of a manifest. It is checked first, because another version may have other fields."""

    version: int


class ManifestEntryJson(_JsonObject):
    """One item of a manifest's `files`. `ManifestEntry` says what the fields mean."""

    path: str
    sha256: str
    size: int
    executable: bool = False
    cubin_sha256: str = ""
    source: str = ""


class ManifestJson(_JsonObject):
    """The content of a manifest of version 1. `Manifest` says what the fields mean."""

    # Without `fail_fast`, a list of millions of bad items would fill the memory with an error for each.
    files: list[ManifestEntryJson] = Field(fail_fast=True)
    job_id: str = ""
    fingerprint: str = ""

    @field_validator("files")
    @classmethod
    def _check_checksums(cls, files: list[ManifestEntryJson]) -> list[ManifestEntryJson]:
        if bad := next((entry for entry in files if not _SHA256.fullmatch(entry.sha256)), None):
            raise damaged(f"the checksum of {quoted(bad.path)} is not a SHA-256")
        return files
