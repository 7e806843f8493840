"""`ci-bot init`: writes what is missing, upgrades what it wrote before, and keeps what the user wrote."""

import difflib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ci_bot.errors import InputError
from ci_bot.git import Repository
from ci_bot.matrix.schema import MATRIX_FILE
from ci_bot.model.image import Problem
from ci_bot.onboarding import workflows
from ci_bot.onboarding.builds import BuildScripts
from ci_bot.onboarding.draft import draft_matrix
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.shipped import shipped_text
from ci_bot.onboarding.starters import matrix_text, policy_text
from ci_bot.policy import POLICY_FILE

MATRIX_SCHEMA = "config/arch_matrix.schema.json"
POLICY_SCHEMA = "config/ci-bot.schema.json"


@dataclass(frozen=True)
class Change:
    path: str
    state: Literal["created", "upgraded", "unchanged", "kept"]
    #: For a workflow, from what the repository had to what this version writes.
    diff: str = ""


@dataclass
class Installation:
    changes: list[Change] = field(default_factory=list)
    #: Each file that the new matrix does not build, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    #: The reference that the workflows call; None if there are no workflows.
    action: str | None = None


def install(repository: Repository, action: str | None, say: Callable[[str], None]) -> Installation:
    """Without `action`, workflows that are there are upgraded at the reference that they have."""
    if action is not None:
        workflows.check_action(action)
    _check_folders(repository, [POLICY_FILE, f"{workflows.FOLDER}/{workflows.NAMES[0]}"])
    done = Installation(action=action or next(iter(workflows.installed_actions(repository.root)), None))
    files = ProjectFiles(repository)
    scripts = BuildScripts(files)

    def first_matrix() -> str:
        draft = draft_matrix(files, scripts, say)
        done.left_out, done.warnings = draft.left_out, draft.warnings
        return matrix_text(draft, MATRIX_SCHEMA)

    for path, text in ((MATRIX_FILE, first_matrix), (POLICY_FILE, lambda: policy_text("ci-bot.schema.json"))):
        exists = os.path.lexists(repository.root / path)
        done.changes.append(Change(path, "kept") if exists else _write(repository, path, text()))
    done.changes += [_write(repository, path, shipped_text(path)) for path in (MATRIX_SCHEMA, POLICY_SCHEMA)]
    done.warnings += scripts.hard_coded()
    if done.action:
        _install_workflows(done, repository, done.action)
    for path in _ignored(repository, [change.path for change in done.changes]):
        done.warnings.append(Problem("git ignores it, so the bot cannot see it. Add it with `git add --force`.", path))
    return done


def _check_folders(repository: Repository, paths: list[str]) -> None:
    """Before the trial compiles, and before anything is written."""
    for folder in (folder for path in paths for folder in Path(path).parents):
        if os.path.lexists(repository.root / folder) and not (repository.root / folder).is_dir():
            raise InputError(f"{folder} is not a folder, and the bot keeps files there. Rename it, and run init again.")


def _install_workflows(done: Installation, repository: Repository, action: str) -> None:
    if not workflows.is_pinned(action):
        done.warnings.append(Problem(workflows.unpinned(action)))
    for workflow in workflows.workflows_for(repository, action):
        diff = "" if workflow.found is None else _diff(workflow.path, workflow.found, workflow.wanted)
        if workflow.state == "edited":
            done.changes.append(Change(workflow.path, "kept", diff))
            done.warnings.append(Problem(workflows.EDITED, workflow.path))
            if workflow.keeps_a_schedule:
                done.warnings.append(Problem(workflows.SCHEDULED, workflow.path))
        elif workflow.state == "current":
            done.changes.append(Change(workflow.path, "unchanged"))
        else:
            done.changes.append(Change(workflow.path, _write(repository, workflow.path, workflow.wanted).state, diff))
    if len(actions := workflows.installed_actions(repository.root)) > 1:
        done.warnings.append(Problem(workflows.mixed(actions)))


def _write(repository: Repository, path: str, text: str) -> Change:
    file = repository.root / path
    existed = file.exists()
    if existed and file.read_text(encoding="utf-8", errors="replace") == text:
        return Change(path, "unchanged")
    file.parent.mkdir(parents=True, exist_ok=True)
    # Half a matrix would be kept by the next run, as the user's own.
    partial = file.with_name(f".{file.name}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    return Change(path, "upgraded" if existed else "created")


def _diff(path: str, before: str, after: str) -> str:
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), path, path, n=1, lineterm=""))


def _ignored(repository: Repository, paths: list[str]) -> list[str]:
    return repository.git("ls-files", "--others", "--ignored", "--exclude-standard", "--", *paths).splitlines()
