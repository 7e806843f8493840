"""Lists the cubins that a target's `sources` and `variants` give."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ci_bot import globs
from ci_bot.errors import InputError, quoted
from ci_bot.model.recipe import Recipe

MAX_UNITS = 50_000
# A file name can be 255 bytes long, and must have room for the architecture and the ending after the stem.
MAX_STEM_BYTES = 220


@dataclass(frozen=True)
class CompileUnit:
    """One source file with one set of macros. It is compiled to one cubin for each architecture."""

    source: str
    macros: dict[str, str]
    #: The start of its output files' names, such as `gemm_TILE_64` for gemm.cu with TILE=64.
    stem: str
    #: The template kernels to instantiate in it, such as `softmax<float>`.
    instantiate: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.source, *(f"{name}={value}" for name, value in self.macros.items())])


def compile_units(recipe: Recipe, paths: Sequence[str]) -> list[CompileUnit]:
    """A unit for each of the recipe's sources among `paths`, with each of its sets of macros."""
    sources, macro_sets = globs.select(recipe.sources, paths), recipe.macro_sets()
    if len(sources) * len(macro_sets) > MAX_UNITS:
        raise InputError(f"this is more than {MAX_UNITS} cubins for one architecture. Split the target.")
    templates: dict[str, list[str]] = {source: [] for source in sources}
    for pattern, names in recipe.instantiate.items():
        for source in sources_named_by(pattern, sources):
            templates[source] += names
    names_of_sources = _source_names(sources, max(len(_stem("", macros)) for macros in macro_sets))
    units: dict[str, CompileUnit] = {}
    for source in sources:
        for macros in macro_sets:
            stem = _stem(names_of_sources[source], macros)
            unit = CompileUnit(source, macros, stem, tuple(dict.fromkeys(templates[source])))
            if len(unit.stem.encode(errors="replace")) > MAX_STEM_BYTES:
                raise InputError(
                    f"the archive of {quoted(str(unit))} would have too long a name. Shorten the variants."
                )
            if (first := units.setdefault(unit.stem, unit)) is not unit:
                raise InputError(
                    f"{first} and {unit} would give the same archive name, {quoted(unit.stem)}. "
                    "Rename one, or move it to another target."
                )
    return list(units.values())


def sources_named_by(pattern: str, sources: Sequence[str]) -> list[str]:
    """The sources that a key of `instantiate` names. A key without a slash names a file in any folder."""
    return globs.select([pattern if "/" in pattern or pattern == "**" else f"**/{pattern}"], sources)


def _source_names(sources: Sequence[str], variant_bytes: int) -> dict[str, str]:
    """The name that each source gives its archives: its file name without the ending, if no other source has that.

    Sources that share a file name get their whole path, as in `gemm_kernel`. A shorter part of the path would have to
    change again when a third such source is added. `variant_bytes` is the room that the macros take after the name.
    """
    plain = {source: posixpath.splitext(posixpath.basename(source))[0] for source in sources}
    uses = Counter(plain.values())
    names = {source: name for source, name in plain.items() if uses[name] == 1}
    by_path = {source: _as_word(posixpath.splitext(source)[0]) for source in sources if source not in names}
    # `embed` turns every other character into an underscore, so names must differ even after that.
    uses = Counter(map(_as_word, [*names.values(), *by_path.values()]))
    for source, name in by_path.items():
        if uses[name] == 1 and len(name) + variant_bytes <= MAX_STEM_BYTES:
            names[source] = name
        else:
            names[source] = f"{plain[source]}_{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:8]}"
    return names


def _as_word(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def _stem(name: str, macros: dict[str, str]) -> str:
    # A minus sign becomes "m", so that it stays visible and the values -1 and 1 get different names.
    values = [re.sub(r"\W+", "_", value.replace("-", "m"), flags=re.ASCII) for value in macros.values()]
    return "_".join([name, *(f"{macro}_{value}" for macro, value in zip(macros, values, strict=True))])
