"""Lets a test write sources into a folder, and build them with the real compilers and a cache of its own."""

import os
import shutil
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries.archive import unpack_archive
from ci_bot.compile.build import compile_jobs
from ci_bot.compile.order import CompiledJob, CompileOrder
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.job import BuildOptions, Job
from ci_bot.model.recipe import Recipe
from ci_bot.model.runner import Runner
from tests.support.project import kernel

USES_VALUE = '#include "value.h"\n' + kernel(body="x[0] = VALUE;")
#: A source that never finishes compiling. It expands to 10**12 tokens inside an `#if`, and neither compiler can be
#: asked to stop there.
ENDLESS = (
    "#define A0 0+\n"
    + "".join(f"#define A{level} {f'A{level - 1} ' * 10}\n" for level in range(1, 13))
    + "#if A12 0\n#endif\n"
)


def value(number):
    return f"#define VALUE {number}\n"


@dataclass
class Built:
    """One job's `CompiledJob`, with shortcuts to it and to the files in its output folder."""

    result: CompiledJob
    out: Path

    def __getattr__(self, name):
        return getattr(self.result, name)

    @property
    def counts(self):
        """(cubins compiled, cubins from the cache). It also asserts that the job had no problem."""
        assert not self.problems, self.problems
        return self.compiled, self.cached

    @property
    def contents(self):
        return {path.name: path.read_bytes() for path in sorted(self.out.iterdir())}

    @property
    def kernels(self):
        assert not self.problems, self.problems
        return sorted(kernel.name for image in self.images for kernel in image.kernels)

    @property
    def problem(self):
        (problem,) = self.problems
        return problem

    def cubin(self, name):
        return unpack_archive(self.contents[f"{name}.cubin.tar.zst"], f"{name}.cubin")


class Workshop:
    """A checkout under `base` to write sources into and build. The checkouts of one `base` share a cache."""

    def __init__(self, base, name="checkout", compiler="nvrtc"):
        self.base = base
        self.root = base / name
        self.cache = base / "cache"
        self.compiler = compiler
        self.root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        """Writes the files. A content of None deletes the file."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink(missing_ok=True)
            else:
                path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return self._settled()

    def copy(self, name):
        shutil.copytree(self.root, self.base / name, symlinks=True)
        return Workshop(self.base, name, self.compiler)._settled()

    def _settled(self):
        # Wait for the file clock to tick. The cache does not store a compile that began in the same tick as one of its
        # files was written, because the file may have changed after the compiler read it.
        time.sleep(0.011)
        return self

    def script(self, name, text):
        path = self.base / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("#!/bin/sh\n" + textwrap.dedent(text))
        path.chmod(0o755)
        return str(path)

    def order(self, archs="8.0", *, env=None, options=None, seconds=300, **keys):
        recipe = Recipe(**{"sources": ["**/*.cu"], "compiler": self.compiler, **keys})
        runner = Runner(name="here", labels=["here"])
        job = Job(f"job-{archs}", "job", parse_arch_list(archs), recipe, runner, options=options or BuildOptions())
        paths = sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())
        out = Path(tempfile.mkdtemp(dir=self.base, prefix="out-"))
        return CompileOrder(job, self.root, paths, out, {**os.environ, **(env or {})}, time.monotonic() + seconds)

    def run(self, *orders, cached=True, fail_fast=False, parallelism=None):
        cache = self.cache if cached else None
        ended = compile_jobs(orders, fail_fast=fail_fast, parallelism=parallelism, cache=cache)
        results = {order.out: compiled for order, compiled in ended}
        return [Built(results[order.out], order.out) for order in orders]

    def build(self, archs="8.0", *, cached=True, **keys):
        return self.run(self.order(archs, **keys), cached=cached)[0]
