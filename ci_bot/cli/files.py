"""The flags `--matrix` and `--policy`, which name the two YAML files."""

import argparse
import os
from pathlib import Path

from ci_bot.errors import InputError
from ci_bot.matrix.schema import MATRIX_FILE
from ci_bot.policy import POLICY_FILE


def add_file_flags(parser: argparse.ArgumentParser, *, policy: bool = True) -> None:
    parser.add_argument("--matrix", metavar="FILE", default=MATRIX_FILE, help=f"default: {MATRIX_FILE}, at the root")
    if policy:
        parser.add_argument(
            "--policy", metavar="FILE", default=POLICY_FILE, help=f"default: {POLICY_FILE}, at the root"
        )


def located(given: str, root: Path) -> str:
    """The path of a flag's file from the repository's root, or its absolute path if it lies outside the repository."""
    if given in (MATRIX_FILE, POLICY_FILE):
        return given
    path = Path(given).resolve()
    if not path.is_file():
        raise InputError(f"{given}: there is no such file, or it is a folder. Check the path.")
    return os.fspath(path.relative_to(root.resolve()) if path.is_relative_to(root.resolve()) else path)
