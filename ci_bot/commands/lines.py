"""Finds the lines of a comment that are commands: not those in quotes, code or HTML comments."""

import re
import unicodedata
from collections.abc import Iterator

from markdown_it import MarkdownIt

#: GitHub's own limit on a comment.
MAX_CHARACTERS = 65_536

_BLOCKS_ONLY = MarkdownIt("commonmark").disable(["inline", "reference"])
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\u200e\u200f\u00ad"))
_STARTS_WITH_A_FLAG = re.compile(r"\s*(--[a-z]|[–—][a-z]+-[a-z])", re.IGNORECASE)
_SPAN_EDGE = re.compile(r"<!--|-->|`+")
# A pasted screenshot or a closed <details> opens an HTML block, and the line after it still shows as text.
_SHOWS_WHAT_FOLLOWS = re.compile(r"\s*<(img|br|/details)\b", re.IGNORECASE)


def command_lines(body: str, prefix: str) -> list[str]:
    """What follows the prefix, for each line that starts with it. Lines of flags just below it belong to it."""
    text = re.sub(r"\r\n?", "\n", body.translate(_INVISIBLE))
    if prefix.casefold() not in unicodedata.normalize("NFKC", text).casefold():
        return []
    found: list[str] = []
    is_in_a_command = False
    for line in _visible_lines(text):
        first, *rest = line.split(None, 1) or [""]
        if unicodedata.normalize("NFKC", first).casefold() == prefix.casefold():
            found.append("".join(rest).strip())
            is_in_a_command = True
        elif is_in_a_command := is_in_a_command and bool(_STARTS_WITH_A_FLAG.match(line)):
            # Without its `--stage-list`, a waiver of one job would pass the whole commit.
            found[-1] = found[-1].removesuffix("\\").rstrip() + " " + line.strip()
    return found


def _visible_lines(text: str) -> Iterator[str]:
    # The parser only says which lines are text. They are taken raw, as inline Markdown would eat a glob's stars.
    lines = text.split("\n")
    quote_depth = 0
    for token in _BLOCKS_ONLY.parse(text):
        quote_depth += token.nesting if token.tag == "blockquote" else 0
        is_text = token.type == "inline" or (token.type == "html_block" and _SHOWS_WHAT_FOLLOWS.match(token.content))
        if is_text and token.map and not quote_depth:
            yield from _outside_spans("\n".join(lines[token.map[0] : token.map[1]]))


def _outside_spans(paragraph: str) -> Iterator[str]:
    """The lines that do not start inside a code span or an HTML comment that an earlier line opened."""
    edges = list(_SPAN_EDGE.finditer(paragraph))
    last_seen = {edge[0]: edge.start() for edge in edges}
    pieces, copied_to, closer = [], 0, ""
    for edge in edges:
        if edge[0] == closer:
            pieces.append(paragraph[copied_to : edge.end()].replace("\n", " "))
            copied_to, closer = edge.end(), ""
        elif not closer and edge[0] != "-->":
            wanted = "-->" if edge[0] == "<!--" else edge[0]
            if last_seen.get(wanted, -1) > edge.start():
                pieces.append(paragraph[copied_to : edge.start()])
                copied_to, closer = edge.start(), wanted
    yield from ("".join(pieces) + paragraph[copied_to:]).split("\n")
