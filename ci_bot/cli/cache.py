"""`ci-bot cache`: shows or clears the two compile caches, the repository's own and the one for forks."""

import argparse
import os

from ci_bot.cli.output import CommandOutput, table
from ci_bot.compile.cache import CacheFolder, cache_folder, size_limit
from ci_bot.errors import EnvironmentFault

EXAMPLES = """\
ci-bot cache
ci-bot cache clear
CI_BOT_CACHE_DIR=/fast/disk CI_BOT_CACHE_SIZE=20G ci-bot cache"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show", help="default: show")
    parser.add_argument("--clear", action="store_true", help="the same as `clear`")


def run(args: argparse.Namespace) -> CommandOutput:
    clearing = args.clear or args.action == "clear"
    rows: list[list[object]] = [["cache", "entries", "size", "limit", "folder"]]
    caches = []
    for name in ("repository", "forks"):
        cache = CacheFolder(cache_folder(os.environ, fork=name == "forks"), size_limit(os.environ))
        if clearing:
            cache.clear()
        sizes = [stored.size for stored in cache.contents()]
        if clearing and sizes:
            raise EnvironmentFault(
                f"{cache.folder} still holds entries. Check that you may write there, and that no build is running."
            )
        rows.append([name, len(sizes), _size(sum(sizes)), _size(cache.max_bytes), cache.folder])
        figures = {"entries": len(sizes), "bytes": sum(sizes), "max_bytes": cache.max_bytes}
        caches.append({"name": name, "folder": str(cache.folder), **figures})
    return CommandOutput(table(rows), {"caches": caches})


def _size(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.1f} MiB"
