"""The first line of each of the bot's comments and issues: an HTML comment that the bot reads back.

This is a stored format: add keys, and never change one. It is a lead, never evidence.
"""

import re
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import StringConstraints

from ci_bot.errors import InputError
from ci_bot.model.wire import from_json, to_json

Commit = Annotated[str, StringConstraints(pattern="^[0-9a-f]{40,64}$")]

_FIRST_LINE = re.compile(r"<!-- ci-bot (\{.*\}) -->")


@dataclass(frozen=True)
class CommentMarker:
    #: The run, and its attempt, that wrote this.
    by: str = ""
    #: The comments that this answers.
    answers: tuple[int, ...] = ()
    #: The command was refused, so nothing of it can be left undone.
    refused: bool = False
    #: The run that a reply of `reconcile` speaks of.
    about: int | None = None
    live: bool = False
    #: The run that the live comment shows as under way.
    running: int | None = None
    #: The commits of the last pipelines; in an issue, that of the last pass.
    commits: tuple[Commit, ...] = ()
    experiments: dict[int, Commit] = field(default_factory=dict)
    #: The status that an issue follows.
    tracks: str = ""


def with_marker(marker: CommentMarker, text: str) -> str:
    return f"<!-- ci-bot {to_json(marker).decode()} -->\n{text}"


def read_marker(body: str) -> CommentMarker | None:
    """Only at the very start, where no one else's text can be."""
    match = _FIRST_LINE.match(body)
    try:
        return from_json(CommentMarker, match[1].encode(errors="replace"), "the marker") if match else None
    except InputError:
        return None
