"""Reads a YAML file and checks it against a pydantic model. Every error gives its `file:line`.

A value such as `12.10`, `on` or `010` stays the text that was typed. The model decides which values are numbers or
booleans, so YAML cannot turn 12.10 into 12.1.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from ci_bot.errors import InputError, quoted, suggestion

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000

#: The path to a value in a file, such as ("targets", "gemm", "sources", 0).
Key = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "dict_type": "a mapping of keys to values",
    "int_parsing": "a whole number",
    "int_parsing_size": "a smaller number",
    "int_type": "a whole number",
    "model_type": "a mapping of keys to values",
    "string_type": "one value",
    "string_unicode": "valid Unicode text",
    "tuple_type": "a list",
}


@dataclass(frozen=True)
class KeyLocations:
    """The line of each key in a YAML file, so that an error can point at it."""

    file: str
    lines: Mapping[Key, int]
    #: For each value without quotes that runs over several lines, those lines. YAML joins them with spaces.
    joined: dict[Key, list[str]] = field(default_factory=dict)

    def error(self, key: Key, message: str) -> InputError:
        """An error at the key's line. For a key that the file lacks, it points at the nearest key around it."""
        known = max((key[:length] for length in range(len(key) + 1) if key[:length] in self.lines), key=len, default=())
        name = ".".join(quoted(part)[1:-1] for part in known if isinstance(part, str))
        return InputError(f"{self.file}:{self.lines.get(known, 1)}: {f'{name}: ' if name else ''}{message}")


def check_size(size: int, file: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{file}:1: the file is larger than {MAX_BYTES // 1024} KiB. Use patterns in place of lists.")


def read(path: Path, file: str) -> bytes | None:
    """The file's bytes, or None if there is no such file. `file` is its name in messages.

    A file that is too large is refused without being read.
    """
    if not path.is_file():
        return None
    check_size(path.stat().st_size, file)
    return path.read_bytes()


def load(model: type[Model], content: bytes, file: str) -> tuple[Model, KeyLocations]:
    """Parses and checks a file's bytes. Returns the model's instance, and the lines of its keys."""
    lines: dict[Key, int] = {}
    places = KeyLocations(file, lines)
    root = _compose(content, file)
    data = _Flattener(places, lines).value(root, ()) if root else None
    try:
        return model.model_validate({} if data is None else data), places
    except ValidationError as invalid:
        # A misspelt key gives two errors: an unknown key and a missing one. The unknown key is the one to report.
        first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise _explain(first, model, places) from None


class _Refused(Exception):
    """The loader refuses the file. The two arguments are a message and a line number."""


class _Loader(yaml.SafeLoader):
    """A loader that refuses a file with too many values or too much nesting, and a bare `!`."""

    depth = 0
    nodes = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        self.nodes += 1
        if self.nodes > MAX_VALUES:
            raise _Refused(f"there are more than {MAX_VALUES} values. Use patterns in place of lists.", self.line + 1)
        if self.depth > MAX_DEPTH:
            raise _Refused(f"this is nested more than {MAX_DEPTH} levels deep. Check its brackets.", self.line + 1)
        if getattr(self.peek_event(), "tag", None) == "!":  # type: ignore[no-untyped-call]
            raise _Refused('YAML reads the "!" as a tag, and drops it. Put the value in quotes.', self.line + 1)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _compose(content: bytes, file: str) -> yaml.Node | None:
    """Parses the bytes into YAML nodes, which know their lines. An empty file gives None."""
    check_size(len(content), file)
    try:
        root: yaml.Node | None = yaml.compose(content, _Loader)
    except _Refused as error:
        raise InputError(f"{file}:{error.args[1]}: {error.args[0]}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise InputError(f"{file}:{line}: this is not text ({error.reason}). Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        remedy = (
            "Indent with plain spaces, not tabs or no-break spaces, "
            "and put quotes around a value that starts with * or ! or holds a colon."
        )
        raise InputError(f"{file}:{line}: not valid YAML: {cause}. {remedy}") from None
    return root


@dataclass
class _Flattener:
    """Turns nodes into dicts, lists and strings, following aliases and merge keys within the limits."""

    places: KeyLocations
    lines: dict[Key, int]
    visited: int = 0

    def value(self, node: yaml.Node, key: Key) -> object:
        self.lines.setdefault(key, node.start_mark.line + 1)
        self._visit(key, len(key))
        if not node.tag.startswith("tag:yaml.org,"):
            raise self.places.error(key, f"YAML reads {quoted(node.tag)} as a tag. Put the value in quotes.")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            pairs = self._pairs(node, key, len(key))
            self.lines.update({(*key, name): line for name, (line, _) in pairs.items()})
            return {name: self.value(item, (*key, name)) for name, (_, item) in pairs.items()}
        if re.search("[\0\ud800-\udfff]", node.value):
            raise self.places.error(key, "the value holds an escape for a NUL or for half a character. Remove it.")
        start, end = node.start_mark, node.end_mark
        if isinstance(node, yaml.ScalarNode) and not node.style and start.line < end.line and start.buffer:
            self.places.joined[key] = start.buffer[start.pointer : end.pointer].splitlines()
        return None if node.tag.endswith(":null") and not node.value else node.value

    def _pairs(self, node: yaml.Node, key: Key, depth: int) -> dict[str, tuple[int, yaml.Node]]:
        """The line and the value of each key of a mapping. Its own keys win over those that `<<` merges in."""
        if not isinstance(node, yaml.MappingNode):
            raise self.places.error(key, "`<<` merges mappings only. Point it at an anchor on a mapping.")
        merged: dict[str, tuple[int, yaml.Node]] = {}
        own: dict[str, tuple[int, yaml.Node]] = {}
        for name, item in node.value:
            self._visit(key, depth)
            line = name.start_mark.line + 1
            if name.tag.endswith(":merge"):
                for source in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    merged = self._pairs(source, key, depth + 1) | merged
            elif not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{self.places.file}:{line}: a key must be a name. Put quotes around this value.")
            elif name.value in own:
                raise InputError(
                    f"{self.places.file}:{line}: repeated key {quoted(name.value)}, "
                    f"first on line {own[name.value][0]}. Keep one of them."
                )
            else:
                own[name.value] = (line, item)
        return merged | own

    def _visit(self, key: Key, depth: int) -> None:
        """Counts one more value, so that aliases cannot expand a small file into a huge one."""
        self.visited += 1
        if depth > MAX_DEPTH or self.visited > MAX_VALUES:
            raise self.places.error(
                key[:2], f"aliases expand past {MAX_VALUES} values or {MAX_DEPTH} levels. Write the values out."
            )


def _explain(error: "ErrorDetails", model: type[BaseModel], places: KeyLocations) -> InputError:
    """Turns one of pydantic's errors into a message with a line and a remedy."""
    key, kind, given = error["loc"], error["type"], error["input"]
    if kind == "extra_forbidden":
        name = str(key[-1])
        at_the_key = KeyLocations(places.file, {**places.lines, key[:-1]: places.lines.get(key, 1)})
        return at_the_key.error(key[:-1], f"unknown key {quoted(name)}. {suggestion(name, _keys(model, key[:-1]))}")
    if kind == "missing":
        return places.error(key[:-1], f'the key "{key[-1]}" is missing. Add it.')
    if kind == "value_error":
        return places.error(key, str(error["ctx"]["error"]))
    shapes: dict[type, str] = {dict: "a mapping", list: "a list", type(None): "nothing"}
    found = shapes.get(type(given)) or quoted(str(given))
    expected = _EXPECTED.get(kind) or error["msg"].removeprefix("Input should be ")
    return places.error(key, f"found {found}. Write {expected}.")


def _keys(model: type[BaseModel], key: Key) -> list[str]:
    """The keys that the mapping at `key` may have."""
    annotation: Any = model
    for part in key:
        is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
        if is_model:
            annotation = annotation.model_fields[part].annotation
        else:
            annotation = get_args(annotation)[0 if isinstance(part, int) else 1]
    return list(annotation.model_fields)


def json_schema(model: type[BaseModel], title: str) -> dict[str, Any]:
    """The schema that editors check a file against."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema(), "title": title}
