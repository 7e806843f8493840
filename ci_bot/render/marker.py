"""The marker: a hidden first line in each of the bot's comments and issues, which the bot reads back later.

People can edit a comment, so a marker only tells the bot where to look, and is never evidence for a verdict.
This is a stored format: add keys, and never change one.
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
    """What the bot notes for itself in one comment or issue."""

    #: The run, and its attempt, that wrote this.
    by: str = ""
    #: The ids of the comments that this one answers.
    answers: tuple[int, ...] = ()
    #: The command was refused, so `reconcile` has nothing of it to finish.
    refused: bool = False
    #: The run that a reply of `reconcile` speaks of.
    about: int | None = None
    #: This is a live comment, and not a short reply.
    live: bool = False
    #: The run that the live comment shows as under way.
    running: int | None = None
    #: The commits of the last pipelines. In an issue, it is the commit of the last pass.
    commits: tuple[Commit, ...] = ()
    #: By run, the commit of each experiment that has not reported yet.
    experiments: dict[int, Commit] = field(default_factory=dict)
    #: The status that an issue follows.
    tracks: str = ""


def with_marker(marker: CommentMarker, text: str) -> str:
    return f"<!-- ci-bot {to_json(marker).decode()} -->\n{text}"


def read_marker(body: str) -> CommentMarker | None:
    """It looks only at the very start of the text, because further down the bot quotes other people."""
    match = _FIRST_LINE.match(body)
    try:
        return from_json(CommentMarker, match[1].encode(errors="replace"), "the marker") if match else None
    except InputError:
        return None
