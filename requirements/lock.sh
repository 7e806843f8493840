#!/usr/bin/env bash
# Writes the locks from pyproject.toml, with uv on the PATH. Pins that still fit stay; pass --upgrade to move them.
set -euo pipefail
cd "$(dirname "$0")/.."

lock() {
  uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
    --custom-compile-command requirements/lock.sh --output-file "requirements/$1.txt" "${@:2}"
}

lock dev --extra dev --extra lint "$@"
# What the action installs is what the tests ran with.
lock base --constraints requirements/dev.txt
lock cuda --constraints requirements/dev.txt --extra cuda
