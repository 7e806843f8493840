"""A runner's `launcher`: the command, such as `srun --gpus={gpus}`, that takes a job to a node of a cluster."""

import re
import shlex

from ci_bot.errors import InputError, quoted

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_SHELL_OPERATOR = re.compile(r"[;&|]+|\d?[<>].*")


def launcher_words(launcher: str, gpus: int = 1, minutes: int = 1) -> list[str]:
    """The launcher as a program and its arguments, with `{gpus}` and `{minutes}` filled in.

    No shell runs it. A shell would let a stray `;` cut the job's command off from the launcher, and the tests would
    then run on the login node.
    """
    values = {"gpus": gpus, "minutes": minutes}
    if unknown := [name for name in _PLACEHOLDER.findall(launcher) if name not in values]:
        raise InputError(
            f"the launcher has {{{unknown[0]}}}, which the bot does not know. Use {{gpus}} or {{minutes}}."
        )
    try:
        words = shlex.split(_PLACEHOLDER.sub(lambda match: str(values[match[1]]), launcher))
    except ValueError:
        raise InputError(f"{quoted(launcher)} ends inside a quotation or after a backslash. Complete it.") from None
    if not words or not words[0] or "\0" in launcher:
        raise InputError(f"{quoted(launcher)} names no program. Write a command such as srun --gpus={{gpus}}.")
    if operator := next(filter(_SHELL_OPERATOR.fullmatch, words), None):
        raise InputError(
            f"the launcher has {quoted(operator)}, but no shell runs it. "
            'Put the commands in a script that ends with `exec srun "$@"`, and name that script.'
        )
    return words
