"""Does the work of `ci-bot init`: writes missing files, upgrades the bot's own, and keeps what the user wrote."""

import difflib
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ci_bot.errors import InputError, listed
from ci_bot.folders import write_atomically
from ci_bot.git import Repository
from ci_bot.matrix.schema import MATRIX_FILE
from ci_bot.model.image import Problem
from ci_bot.onboarding import workflows
from ci_bot.onboarding.arch_choice import ArchChoice
from ci_bot.onboarding.draft import draft_matrix
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.overrides import override_warnings
from ci_bot.onboarding.scripts.text import BuildScripts
from ci_bot.onboarding.shipped import shipped_text
from ci_bot.onboarding.starters import matrix_text, policy_text
from ci_bot.policy import POLICY_FILE, load_policy

_log = logging.getLogger(__name__)

MATRIX_SCHEMA = "config/arch_matrix.schema.json"
POLICY_SCHEMA = "config/ci-bot.schema.json"
MAX_OVERRIDE_WARNINGS = 10


@dataclass(frozen=True)
class InstalledFile:
    """One of the bot's files in the repository, and what `init` did with it."""

    path: str
    state: Literal["created", "upgraded", "unchanged", "kept"]
    #: For a workflow, the diff from what the repository had to what this version of the bot writes.
    diff: str = ""


@dataclass
class Installation:
    """Everything that one `ci-bot init` did, for the command to report."""

    changes: list[InstalledFile] = field(default_factory=list)
    #: The new matrix's arch list. It is None if the repository had a matrix already.
    arch_list: ArchChoice | None = None
    #: Each file that the new matrix does not build, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    #: The OWNER/REPO@REF by which the workflows call the bot. It is None if there are no workflows.
    action: str | None = None


def install(repository: Repository, action: str | None, say: Callable[[str], None]) -> Installation:
    """Writes the matrix, the policy, their schemas and the workflows.

    `action` is the OWNER/REPO@REF by which the workflows call the bot. Without it, existing workflows are upgraded and
    keep the reference that they have, and a repository without workflows gets none.
    """
    if action is not None:
        workflows.check_action(action)
    _check_folders(repository, [POLICY_FILE, f"{workflows.FOLDER}/{workflows.NAMES[0]}"])
    done = Installation(action=action or next(iter(workflows.installed_actions(repository.root)), None))
    files = ProjectFiles(repository)
    scripts = BuildScripts(files)

    def first_matrix() -> str:
        draft = draft_matrix(files, scripts, say)
        done.arch_list, done.left_out, done.warnings = draft.arch_list, draft.left_out, draft.warnings
        done.warnings += _shortened(list(override_warnings(scripts, draft.remedies)))
        return matrix_text(draft, MATRIX_SCHEMA)

    for path, text in ((MATRIX_FILE, first_matrix), (POLICY_FILE, lambda: policy_text("ci-bot.schema.json"))):
        exists = os.path.lexists(repository.root / path)
        done.changes.append(InstalledFile(path, "kept") if exists else _write(repository, path, text()))
    done.changes += [_write(repository, path, shipped_text(path)) for path in (MATRIX_SCHEMA, POLICY_SCHEMA)]
    if not done.arch_list:
        done.warnings += _shortened(list(override_warnings(scripts, {})))
    if done.action:
        _install_workflows(done, repository, done.action)
    for path in _ignored(repository, [change.path for change in done.changes]):
        done.warnings.append(Problem("git ignores it, so the bot cannot see it. Add it with `git add --force`.", path))
    return done


def _shortened(warnings: list[Problem]) -> list[Problem]:
    """A repository of samples can have hundreds of makefiles with the same fault."""
    places = [f"{each.path}:{each.line}" for each in warnings[MAX_OVERRIDE_WARNINGS:]]
    more = [Problem(f"these override a job's list too: {listed(places)}.")] if places else []
    return warnings[:MAX_OVERRIDE_WARNINGS] + more


def _check_folders(repository: Repository, paths: list[str]) -> None:
    """Raises if a file is where one of the paths needs a folder. This runs before anything is compiled or written."""
    root, folders = repository.root, (folder for path in paths for folder in Path(path).parents)
    if bad := next((each for each in folders if os.path.lexists(root / each) and not (root / each).is_dir()), None):
        raise InputError(f"{bad} is not a folder, and the bot keeps files there. Rename it, and run init again.")


def _install_workflows(done: Installation, repository: Repository, action: str) -> None:
    if not workflows.is_pinned(action):
        done.warnings.append(Problem(workflows.unpinned_warning(action)))
    for workflow in workflows.workflows_for(repository, action, _secrets(done, repository)):
        _log.debug("The workflow %s is %s.", workflow.path, workflow.state)
        diff = "" if workflow.found is None else _diff(workflow.path, workflow.found, workflow.wanted)
        if workflow.state == "edited":
            done.changes.append(InstalledFile(workflow.path, "kept", diff))
            done.warnings.append(Problem(workflows.EDITED_WARNING, workflow.path))
            if workflow.keeps_a_schedule:
                done.warnings.append(Problem(workflows.SCHEDULE_WARNING, workflow.path))
        elif workflow.state == "current":
            done.changes.append(InstalledFile(workflow.path, "unchanged"))
        else:
            done.changes.append(
                InstalledFile(workflow.path, _write(repository, workflow.path, workflow.wanted).state, diff)
            )
    if len(actions := workflows.installed_actions(repository.root)) > 1:
        done.warnings.append(Problem(workflows.mixed_versions_warning(actions)))


def _secrets(done: Installation, repository: Repository) -> Sequence[str]:
    """The policy's secrets. If the policy is invalid, the workflows keep those that they have."""
    file = repository.root / POLICY_FILE
    try:
        return load_policy(file.read_bytes() if file.is_file() else None).secrets
    except InputError as error:
        done.warnings.append(Problem(f"{error} Until it is mended, the workflows keep the secrets that they have."))
        return next(iter(workflows.installed_secrets(repository.root).values()), [])


def _write(repository: Repository, path: str, text: str) -> InstalledFile:
    file = repository.root / path
    existed = file.exists()
    if existed and file.read_text(encoding="utf-8", errors="replace") == text:
        return InstalledFile(path, "unchanged")
    file.parent.mkdir(parents=True, exist_ok=True)
    # The write must be atomic, because the next `init` would keep a half-written matrix as the user's own.
    write_atomically(file, text.encode())
    return InstalledFile(path, "upgraded" if existed else "created")


def _diff(path: str, before: str, after: str) -> str:
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), path, path, n=1, lineterm=""))


def _ignored(repository: Repository, paths: list[str]) -> list[str]:
    return repository.list_files("--others", "--ignored", "--exclude-standard", "--", *paths)
