"""Recognizes Triton kernels, and writes the targets for them.

Triton compiles a kernel only for given argument types, which `init` cannot know. So the target runs a script that the
user must write, and fails with that message until the script is there.
"""

import re

from ci_bot.errors import counted
from ci_bot.model.image import Problem
from ci_bot.onboarding.build_targets import NEEDS_A_GPU, pytest_folders, pytest_line
from ci_bot.onboarding.builds.python_packages import ACTIVATE, venv_lines
from ci_bot.onboarding.files import ProjectFiles, is_beside_the_product
from ci_bot.onboarding.scripts.text import line_at
from ci_bot.onboarding.target import DraftTarget, script_of

SCRIPT = "ci/compile_triton.py"
_RECIPE = "Copy it from the Triton recipe in the bot's docs/recipes.md, and list your kernels in it."
_KERNEL = re.compile(r"^[ \t]*@triton\.jit\b", re.MULTILINE)


def find_triton_kernels(files: ProjectFiles) -> dict[str, int]:
    """Returns the line of the first Triton kernel in each file that has one, outside tests and examples if any is."""
    texts = ((path, files.text(path)) for path in files.own if path.endswith(".py"))
    found = {path: line_at(text, match.end()) for path, text in texts if (match := _KERNEL.search(text))}
    return {path: line for path, line in found.items() if not is_beside_the_product(path)} or found


def triton_target(*, enabled: bool) -> DraftTarget:
    # The check comes before the download of PyTorch, so that the message does not take minutes.
    check = f'test -f {SCRIPT} || {{ echo "{SCRIPT} is missing. {_RECIPE}"; exit 1; }}'
    settings: dict[str, object] = {
        "setup": script_of([check, *venv_lines(["torch", "triton", "numpy"])]),
        "command": script_of([ACTIVATE, f"PYTHONPATH=.:src python {SCRIPT}"]),
        "outputs": ["cubins"],
        "inputs": ["**"],
    }
    return DraftTarget("triton", "Compiles the Triton kernels for each architecture, with no GPU.", settings, enabled)


def triton_tests(files: ProjectFiles) -> DraftTarget | None:
    if not (folders := pytest_folders(files, "")):
        return None
    is_package = "setup.py" in files or "pyproject.toml" in files
    settings: dict[str, object] = {
        "setup": script_of(venv_lines(["torch", "triton", "pytest", *(["."] if is_package else [])])),
        "test": script_of([ACTIVATE, pytest_line(folders)]),
        "inputs": ["**"],
    }
    return DraftTarget("tests", NEEDS_A_GPU, settings, enabled=False)


def triton_warning(kernels: dict[str, int], files: ProjectFiles, *, enabled: bool) -> Problem:
    path, line = next(iter(kernels.items()))
    found = f"Triton kernels are in {counted(len(kernels), 'file')}, such as this one."
    todo = (
        f"The target triton {'fails until you' if enabled else 'can compile them: uncomment it, and'} write {SCRIPT}."
    )
    advice = f"The target triton compiles them with {SCRIPT}." if SCRIPT in files and enabled else f"{todo} {_RECIPE}"
    return Problem(f"{found} {advice}", path, line)
