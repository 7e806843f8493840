"""Hides secrets in text, such as a job's output, before the text reaches a log or a public comment."""

import base64
import html
import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, quote_plus

MASK = "***"
#: A shorter value is not treated as a secret. Otherwise "false" or "1024" would be hidden wherever it appears.
MIN_SECRET_CHARACTERS = 8
#: A shorter line of a secret that has several, such as the "}," of some JSON, tells nothing and is not hidden.
_MIN_LINE_CHARACTERS = 4
#: What pytest and others put where they have left out part of a long text.
_ELLIPSES = ("...", "…")
#: A shorter start or end of a secret, such as "hf_", tells nothing and is not hidden beside an ellipsis.
_MIN_REMNANT_CHARACTERS = 5

_GITHUB_TOKEN = r"ghs_[0-9]+_[\w-]+\.[\w-]+\.[\w-]+|(?:gh[pousr]|github_pat)_[A-Za-z0-9_]{20,}"
# This matches names such as HF_TOKEN, PGPASSWORD and AWS_ACCESS_KEY_ID, but not TOKENIZERS_PARALLELISM or KEYBOARD.
_SECRET_NAME = re.compile(
    r"(?i:secret|passw(?:or)?d|token(?!i[sz]))|(?i:(?<!mon)key(?:s|id)?)(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
)


def spellings(value: str) -> set[str]:
    """A value as it is, and as programs commonly write it: in JSON, Python, XML, a URL or base64."""
    raw, in_xml = value.encode(errors="surrogateescape"), html.escape(value, quote=False)
    forms = {value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(raw, safe=""), quote(raw), quote_plus(raw)}
    forms |= {in_xml, in_xml.replace('"', "&quot;"), html.escape(value)}
    if len(raw) >= MIN_SECRET_CHARACTERS:
        # Within a longer text, such as "user:password", base64 has three ways to fall on the value's bytes.
        shifted = (raw[start:] for start in range(3))
        forms |= {base64.b64encode(part[: len(part) // 3 * 3]).decode() for part in shifted}
        forms.add(base64.b64encode(raw).decode())
    return forms


class Masker:
    """A function that replaces secrets in a text with `***`.

    It hides anything shaped like a GitHub token, and the value of each given variable whose name suggests a secret.
    The `declared` values are those that the policy calls secrets. They are hidden however short, in all `spellings`,
    and so is the start or the end of one that a program has cut short with an ellipsis.
    """

    def __init__(self, *environments: Mapping[str, str], declared: Iterable[str] = ()) -> None:
        values = [value for env in environments for name, value in env.items() if _SECRET_NAME.search(name)]
        # Logs are masked one line at a time, so each line of a value such as a private key must be hidden by itself.
        pieces = {piece.strip() for value in values for piece in (value, *value.splitlines())}
        secrets = {piece for piece in pieces if len(piece) >= MIN_SECRET_CHARACTERS}
        self._declared_lines: list[str] = []
        for value in filter(None, map(str.strip, declared)):
            lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= _MIN_LINE_CHARACTERS]
            secrets.update(*map(spellings, [value, *lines]))
            self._declared_lines += [line for line in lines if len(line) >= MIN_SECRET_CHARACTERS]
        longest_first = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, longest_first), _GITHUB_TOKEN]))

    def __call__(self, text: str) -> str:
        text = self._pattern.sub(MASK, text)
        if self._declared_lines and any(ellipsis in text for ellipsis in _ELLIPSES):
            for line in self._declared_lines:
                text = _without_start(text, line)
                # Read backwards, an end that follows an ellipsis is a start that comes before one.
                text = _without_start(text[::-1], line[::-1])[::-1]
        return text


def _without_start(text: str, secret: str) -> str:
    """Hides each start of the secret that an ellipsis follows."""
    position = 0
    while (position := text.find(secret[:_MIN_REMNANT_CHARACTERS], position)) >= 0:
        same = 0
        while same < len(secret) and text.startswith(secret[same], position + same):
            same += 1
        # Where the secret goes on with a dot, the ellipsis begins within the part that is the same.
        ends = range(position + same, position + _MIN_REMNANT_CHARACTERS - 1, -1)
        if end := next((end for end in ends if text.startswith(_ELLIPSES, end)), None):
            text = text[:position] + MASK + text[end:]
        position += 1
    return text


#: Hides only GitHub's tokens. It is for text that comes from a job whose variables are not known.
mask_tokens = Masker()
