"""Hides secrets in text, such as a job's output, before the text reaches a log or a public comment."""

import re
from collections.abc import Mapping

MASK = "***"
#: A shorter value is not treated as a secret. Otherwise "false" or "1024" would be hidden wherever it appears.
MIN_SECRET_CHARACTERS = 8

_GITHUB_TOKEN = r"ghs_[0-9]+_[\w-]+\.[\w-]+\.[\w-]+|(?:gh[pousr]|github_pat)_[A-Za-z0-9_]{20,}"
# This matches names such as HF_TOKEN, PGPASSWORD and AWS_ACCESS_KEY_ID, but not TOKENIZERS_PARALLELISM or KEYBOARD.
_SECRET_NAME = re.compile(
    r"(?i:secret|passw(?:or)?d|token(?!i[sz]))|(?i:(?<!mon)key(?:s|id)?)(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
)


class Masker:
    """A function that replaces secrets in a text with `***`.

    It hides anything shaped like a GitHub token, and the value of each given variable whose name suggests a secret.
    """

    def __init__(self, *environments: Mapping[str, str]) -> None:
        values = [value for env in environments for name, value in env.items() if _SECRET_NAME.search(name)]
        # Logs are masked one line at a time, so each line of a value such as a private key must be hidden by itself.
        pieces = {piece.strip() for value in values for piece in (value, *value.splitlines())}
        secrets = sorted((piece for piece in pieces if len(piece) >= MIN_SECRET_CHARACTERS), key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, secrets), _GITHUB_TOKEN]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text)


#: Hides only GitHub's tokens. It is for text that comes from a job whose variables are not known.
mask_tokens = Masker()
