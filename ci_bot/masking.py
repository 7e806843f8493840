"""Hides the secrets that a job prints, before its words reach a log or a public comment."""

import re
from collections.abc import Mapping

MASK = "***"
#: A shorter value, such as "false" or "1024", would be hidden wherever it happens to stand.
MIN_SECRET_CHARACTERS = 8

_GITHUB_TOKEN = r"ghs_[0-9]+_[\w-]+\.[\w-]+\.[\w-]+|(?:gh[pousr]|github_pat)_[A-Za-z0-9_]{20,}"
# Such as HF_TOKEN, PGPASSWORD and AWS_ACCESS_KEY_ID; but not TOKENIZERS_PARALLELISM or KEYBOARD.
_SECRET_NAME = re.compile(
    r"(?i:secret|passw(?:or)?d|token(?!i[sz]))|(?i:(?<!mon)key(?:s|id)?)(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
)


class Masker:
    """Hides GitHub's tokens, and the values of those variables whose names say that they are secret."""

    def __init__(self, *environments: Mapping[str, str]) -> None:
        values = [value for env in environments for name, value in env.items() if _SECRET_NAME.search(name)]
        # Logs pass a line at a time, so each line of a private key is a secret of its own.
        pieces = {piece.strip() for value in values for piece in (value, *value.splitlines())}
        secrets = sorted((piece for piece in pieces if len(piece) >= MIN_SECRET_CHARACTERS), key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, secrets), _GITHUB_TOKEN]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text)


#: For text that comes from a job whose variables are not known.
mask_tokens = Masker()
