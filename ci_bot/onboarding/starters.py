"""Renders the first matrix and the first policy of a repository from their templates."""

import json
from pathlib import Path

import jinja2

from ci_bot.model.archlist import as_torch
from ci_bot.onboarding.draft import MatrixDraft, by_reason


def matrix_text(draft: MatrixDraft, schema: str) -> str:
    return _render(
        "arch_matrix.yaml.j2",
        draft=draft,
        archs=as_torch(draft.archs),
        left_out=by_reason(draft.left_out),
        schema=schema,
    )


def policy_text(schema: str) -> str:
    return _render("ci-bot.yaml.j2", schema=schema)


def _render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(yaml=_inline_yaml, comment=_comment)
    environment.tests.update(block=_fits_a_block)
    return environment.get_template(template).render(values)


def _inline_yaml(value: object) -> str:
    """Returns the value as YAML on one line."""
    if isinstance(value, list):
        return f"[{', '.join(map(_inline_yaml, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_inline_yaml(item)}' for key, item in value.items())}}}"
    if isinstance(value, str) and '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _fits_a_block(text: str) -> bool:
    """Whether the text has several lines, and YAML reads it back unchanged when it is written after `|`."""
    return "\n" in text and text.replace("\n", "").isprintable() and not text[0].isspace()


def _comment(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)
