"""Finds the CUDA libraries that a build includes or links, for its target's `libs`."""

import re
from collections.abc import Iterable

from ci_bot.compile.libraries import library_of
from ci_bot.model.recipe import INSTALLABLE_LIBRARIES, Library

#: PyTorch's CUDA headers include these, whether or not an extension calls them.
FOR_PYTORCH: tuple[Library, ...] = ("cublas", "cusparse", "cusolver")


def libraries_for(headers: Iterable[str], script: str, always: Iterable[Library] = ()) -> list[Library]:
    """Errs on the wide side, because a library too many only costs a download."""
    found = {*always, *map(library_of, headers)}
    found.update(name for name in INSTALLABLE_LIBRARIES if re.search(rf"(-l|(?<![a-z])){name}", script, re.IGNORECASE))
    if "cusolver" in found:
        found.update(("cublas", "cusparse"))
    return [name for name in INSTALLABLE_LIBRARIES if name in found]
