"""Fills in the Jinja2 templates of `templates/`."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from ci_bot.errors import counted
from ci_bot.model.timing import size_text, time_text
from ci_bot.render import text

# Autoescape is off, because it is meant for HTML. Instead, a template must pass each value that the bot did not write
# itself through one of the filters of `text`.
_ENVIRONMENT = Environment(
    loader=PackageLoader("ci_bot.render"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_ENVIRONMENT.filters.update(
    code=text.code, cell=text.cell, fenced=text.block, prose=text.prose, duration=text.duration, counted=counted
)
_ENVIRONMENT.filters.update(gpu_time=time_text, sizes=size_text)


def render(template: str, **values: object) -> str:
    return re.sub(r"\n{3,}", "\n\n", _ENVIRONMENT.get_template(f"{template}.md.j2").render(values)).strip() + "\n"
