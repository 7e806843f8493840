"""A real git repository in a temporary folder, and `ci-bot` run in it as a process."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
CI_BOT = [sys.executable, "-m", "ci_bot"]


def kernel(name="scale", body="x[threadIdx.x] *= 2.0f;"):
    return f'extern "C" __global__ void {name}(float* x) {{\n  {body}\n}}\n'


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def output(self):
        return self.stdout + self.stderr


def ci_bot(*arguments, cwd=None, env=None, timeout=600):
    done = subprocess.run(
        [*CI_BOT, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert "Traceback (most recent" not in done.stderr, done.stderr
    return Finished(done.returncode, done.stdout, done.stderr)


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        return subprocess.run(
            ["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True
        ).stdout.strip()

    def write(self, files):
        """Writes the files. Text is dedented, bytes are written as they are, and None deletes the file."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return self

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def run(self, *arguments, **options):
        return ci_bot(*arguments, cwd=self.root, **options)
