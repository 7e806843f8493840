"""Reads the policy, `config/ci-bot.yaml`, which says who may do what and where jobs run."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from ci_bot import yamlfile
from ci_bot.errors import quoted
from ci_bot.model.fields import Many, Name, Scalar, Variable, Version, YamlSection, matching_regex
from ci_bot.model.runner import Runner

POLICY_FILE = "config/ci-bot.yaml"
# The default is not ubuntu-latest, because `toolkit: "13.0"` compiles nothing against the glibc of Ubuntu 26.04.
HOSTED_RUNNER = Runner(name="hosted", labels=("ubuntu-24.04",))
#: The value in `events` which means that the event builds nothing.
OFF = "off"
QUEUE_TIMEOUT_MINUTES = 720

#: GitHub's repository roles, weakest first.
Permission = Literal["read", "triage", "write", "maintain", "admin"]
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)
Login = Annotated[str, matching_regex(r"@?[\w-]{1,39}(\[bot\])?", "Write a user's login: the bot cannot read teams.")]


class Role(YamlSection):
    """Who holds a role: everyone with some level of access to the repository, and any users who are named."""

    permission: Permission = Field(default="write", description="Everyone with at least this access holds the role.")
    users: Many[Login] = Field(default=(), description="So do these users.")

    def held_by(self, user: str, permission: Permission | None) -> bool:
        """Whether a user with this access to the repository holds the role."""
        if user.casefold() in (login.removeprefix("@").casefold() for login in self.users):
            return True
        return permission is not None and PERMISSIONS.index(permission) >= PERMISSIONS.index(self.permission)


class OverrideRole(Role):
    """The role that may override the gate. By default it takes maintain access."""

    permission: Permission = Field(default="maintain", description="Everyone with at least this access holds the role.")


class Roles(YamlSection):
    """The two roles: who may run pipelines, and who may override the gate."""

    run: Role = Field(default_factory=Role, description="Who may start and stop pipelines.")
    override: OverrideRole = Field(default_factory=OverrideRole, description="Who may also skip, waive and drop jobs.")


class Events(YamlSection):
    """What the bot does on a push or on the schedule, when nobody has commented."""

    pull_request: Literal["hint", "run", "off"] = Field(
        default="hint", description="What a push to a pull request does."
    )
    push: Name = Field(default="post-merge", description="The tier that a push to the default branch builds, or off.")
    schedule: Name = Field(default="nightly", description="The tier that the schedule builds, or off.")


class Policy(YamlSection):
    """The bot's settings for a repository: who may do what, and where jobs run."""

    version: Version = Field(default="1", description="The format's version.")
    gate: Annotated[
        str, matching_regex(r"[\w.-][\w ./:-]{0,99}", "Use up to 100 letters, digits, spaces, _ . / : or -.")
    ] = Field(default="gpu-ci", description="The status that branch protection requires.")
    prefix: Annotated[str, matching_regex(r"/[A-Za-z0-9_-]{1,39}", "Write a slash and one word, such as /gpu.")] = (
        Field(default="/bot", description="What a command starts with.")
    )
    roles: Roles = Field(default_factory=Roles, description="Who may do what.")
    runners: tuple[Runner, ...] = Field(default=(HOSTED_RUNNER,), description="Default: GitHub's hosted runners.")
    events: Events = Field(default_factory=Events, description="What happens without a comment.")
    secrets: Many[Variable] = Field(default=(), description="The secrets that targets may ask for.")
    quarantine: dict[str, str] = Field(default={}, description="Patterns for tests that may fail, with the reasons.")
    epoch: Scalar = Field(
        default="1", description="Change it after a toolkit or driver upgrade: nothing older is reused."
    )
    queue_timeout_minutes: int = Field(
        default=QUEUE_TIMEOUT_MINUTES, gt=0, description="The longest wait for a runner, or in a cluster's queue."
    )


# This is cached because each command in the status history names the commit that its policy came from, and those
# commits usually have the same policy.
@lru_cache(8)
def load_policy(content: bytes | None, file: str = POLICY_FILE) -> Policy:
    """Reads and checks the policy in a file's bytes. If there is no file, every key has its default."""
    policy, places = yamlfile.load(Policy, content or b"", file)
    if not policy.runners:
        raise places.error(("runners",), "the list is empty. Name a runner, or remove the key to use hosted runners.")
    for position, runner in enumerate(policy.runners):
        key = ("runners", position)
        if any(other.name.casefold() == runner.name.casefold() for other in policy.runners[:position]):
            raise places.error((*key, "name"), f"two runners are called {quoted(runner.name)}. Rename one.")
        if not runner.labels or not all(label.strip() for label in runner.labels):
            raise places.error((*key, "labels"), "a label is missing. Copy them from Settings > Actions > Runners.")
        if label := next((label for label in runner.labels if "," in label), None):
            raise places.error((*key, "labels"), f"{quoted(label)} holds a comma. Put the labels in [brackets].")
        if "gpus" in runner.model_fields_set and bool(runner.gpus) != bool(runner.arch):
            raise places.error((*key, "gpus"), "`gpus` and `arch` go together. Give both, or neither for a CPU runner.")
    for position, name in enumerate(policy.secrets):
        if mistake := _secret_mistake(name, policy.secrets[:position]):
            raise places.error(("secrets", position), mistake)
    for pattern, reason in policy.quarantine.items():
        if not reason.strip():
            raise places.error(("quarantine", pattern), "the reason is empty. Say why the test may fail.")
    return policy


def _secret_mistake(name: str, earlier: Sequence[str]) -> str | None:
    # GitHub ignores the case of a secret's name, so `github_token` would be the workflow's token too.
    if name.upper().startswith("GITHUB_"):
        return f"{quoted(name)} is GitHub's own, and no job may have it. Store a token of yours under another name."
    if name.upper().startswith("CI_BOT_"):
        return f"{quoted(name)} is the bot's own, and no job may have it. Choose a name without CI_BOT_."
    if name.upper() in map(str.upper, earlier):
        return f"{quoted(name)} is in the list twice, as GitHub ignores the case of a name. Remove one."
    return None


def policy_schema() -> dict[str, Any]:
    """The JSON Schema of the policy, for editors."""
    return yamlfile.json_schema(Policy, "gpu-ci-bot policy")
