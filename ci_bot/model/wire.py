"""Turns dataclasses into JSON and back, and into the one long word that a workflow passes from job to job."""

import base64
import binascii
import json
import zlib
from functools import cache
from typing import Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from ci_bot.errors import InputError

Value = TypeVar("Value")


def also_read_from(released_name: str) -> Any:
    """Marks a field that an earlier release wrote under another name.

    A workflow that names the action by a branch or a tag can run `plan` with one release and `report` with the next.
    """
    return Field(validation_alias=released_name)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def to_json(value: object) -> bytes:
    kind: Any = type(value)
    data = _adapter(kind).dump_python(value, exclude_defaults=True)
    # A file's name need not be UTF-8, and pydantic's own writer would give up on it.
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def from_json(kind: type[Value], content: bytes, what: str) -> Value:
    key: Any = kind
    try:
        value: Value = _adapter(key).validate_json(content, by_name=True)
    except ValidationError as error:
        raise InputError(
            f"{what} is damaged, or from another version of the bot: {error.errors()[0]['msg']}."
        ) from None
    return value


def encode(value: object) -> str:
    """One word of base64. It is compressed to be small, and so that GitHub finds nothing in it to take for a secret."""
    return base64.b64encode(zlib.compress(to_json(value), 9)).decode()


def decode(kind: type[Value], word: str, what: str) -> Value:
    try:
        return from_json(kind, zlib.decompress(base64.b64decode(word)), what)
    except (binascii.Error, zlib.error, ValueError):
        raise InputError(f"{what} is not what `ci-bot event plan` wrote. Pass its output on unchanged.") from None
