"""Splits a command's line into words as people type them: with any kind of quote and any kind of dash."""

import re
import unicodedata
from dataclasses import dataclass

from ci_bot.errors import InputError, quoted

# A quote closes only at the end of a word, so that "it's" needs no escaping.
_WORD = re.compile(
    r"""(?P<flag>[-‐‑‒–—―−－]{1,2}[^\W\d][\w‐‑–-]*)(?:=|(?=\s|$))
      | ["“”„«＂](?P<double>(?>\\"|.)*?)["“”»＂](?=[\s,]|$)
      | ['‘’](?P<single>.*?)['‘’](?=[\s,]|$)
      | (?P<unclosed>["“”„«＂'‘].*)
      | (?P<bare>\S+)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class CommandWord:
    """One word of a command, without its quotes. A quoted word is never a flag, whatever it starts with."""

    text: str
    is_flag: bool = False


def split_words(line: str) -> list[CommandWord]:
    """Flags come back in lower case with two hyphens, however they were typed."""
    words = []
    for match in _WORD.finditer(line):
        text = match[match.lastgroup or 0]
        if match.lastgroup == "unclosed":
            raise InputError(f"The quote in {quoted(text)} is never closed. Close it on the same line.")
        if match.lastgroup == "flag":
            name = re.sub(r"[\W_]+", "-", unicodedata.normalize("NFKC", text)).lstrip("-").lower()
            words.append(CommandWord(f"--{name}", is_flag=True))
        else:
            words.append(CommandWord(text.replace('\\"', '"') if match.lastgroup == "double" else text))
    return words


def as_word(value: str) -> str:
    """The spelling that `split_words` reads back as this value."""
    return value if re.fullmatch(r"\w[\w.,+-]*", value) else '"' + value.replace('"', '\\"') + '"'
