"""The types of the values in the matrix and the policy. Each accepts the forms that people write."""

import posixpath
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from ci_bot.errors import InputError, quoted

Value = TypeVar("Value")

MAX_PATTERN_CHARACTERS = 1024
# Matching a pattern backtracks at each star, so limiting the stars limits the time that it can take.
MAX_STARS_IN_A_NAME = 4
MAX_GLOBSTARS = 4


class YamlSection(BaseModel):
    """A YAML mapping with a fixed set of keys. A key with nothing after it keeps its default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def checked_by(parse: Callable[[str], object]) -> AfterValidator:
    """A validator that refuses text which `parse` refuses. The value stays text; what `parse` returns is not kept."""

    def check(text: str) -> str:
        try:
            parse(text)
        except InputError as error:
            raise ValueError(str(error)) from None
        return text

    return AfterValidator(check)


def matching_regex(pattern: str, remedy: str) -> AfterValidator:
    """A validator that refuses text unless all of it matches the regular expression. `remedy` ends the message."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{quoted(text)} will not do. {remedy}")
        return text

    return AfterValidator(check)


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _inside_repository(path: str) -> str:
    """The path in its normal form. One that leads out of the repository is refused."""
    if re.search(r"\\\w", path):
        raise ValueError(f"{quoted(path)} has a backslash. Separate folders with /.")
    normal = posixpath.normpath(path)
    if not path.strip() or normal.startswith(("/", "~/")) or normal.split("/")[0] == "..":
        raise ValueError(f"{quoted(path)} is outside the repository. Write a path from its root.")
    return normal


def _pattern(text: str) -> str:
    """A path pattern in its normal form. One that could take too long to match is refused."""
    negation = "!" if text.startswith("!") else ""
    path = _inside_repository(text.removeprefix("!"))
    names = path.split("/")
    stars = max(len(re.findall(r"\*+", name)) for name in names)
    if len(path) > MAX_PATTERN_CHARACTERS or stars > MAX_STARS_IN_A_NAME or names.count("**") > MAX_GLOBSTARS:
        raise ValueError(
            f"{quoted(text)} is too intricate. Use at most {MAX_PATTERN_CHARACTERS} characters, "
            f"{MAX_STARS_IN_A_NAME} stars in one name, and ** {MAX_GLOBSTARS} times."
        )
    return negation + ("**" if path == "." else path)


#: A list, or one string that stands for a list of one.
Many = Annotated[tuple[Value, ...], BeforeValidator(as_list, json_schema_input_type=list[str | float] | str | float)]
Name = Annotated[
    str, matching_regex(r"[A-Za-z0-9_.-]{1,40}(?<!^\.)(?<!^\.\.)", "Use 1 to 40 letters, digits, _ . or -.")
]
Variable = Annotated[
    str, matching_regex(r"[A-Za-z_][A-Za-z0-9_]*", "Use letters, digits and _, starting with a letter.")
]
#: Text that YAML lets people write as a number or a boolean.
Scalar = Annotated[str, BeforeValidator(lambda value: value, json_schema_input_type=str | float | bool)]
Folder = Annotated[str, AfterValidator(_inside_repository)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Version = Annotated[Literal["1"], BeforeValidator(lambda value: value, json_schema_input_type=Literal[1, "1"])]
