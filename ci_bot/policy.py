"""`config/ci-bot.yaml`: who may do what, and where jobs run."""

from functools import lru_cache
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from ci_bot import yamlfile
from ci_bot.errors import quoted
from ci_bot.model.fields import Many, Name, Scalar, Version, YamlSection, shaped
from ci_bot.model.runner import Runner

POLICY_FILE = "config/ci-bot.yaml"
# Not ubuntu-latest: nvcc 13.0 is reported to compile nothing against the glibc of Ubuntu 26.04.
HOSTED_RUNNER = Runner(name="hosted", labels=("ubuntu-24.04",))
#: In `events`: this event builds nothing.
OFF = "off"

#: GitHub's repository roles, weakest first.
Permission = Literal["read", "triage", "write", "maintain", "admin"]
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)
Login = Annotated[str, shaped(r"@?[\w-]{1,39}(\[bot\])?", "Write a user's login: the bot cannot read teams.")]


class Role(YamlSection):
    permission: Permission = Field(default="write", description="Everyone with at least this access holds the role.")
    users: Many[Login] = Field(default=(), description="So do these users.")

    def held_by(self, user: str, permission: Permission | None) -> bool:
        if user.casefold() in (login.removeprefix("@").casefold() for login in self.users):
            return True
        return permission is not None and PERMISSIONS.index(permission) >= PERMISSIONS.index(self.permission)


class OverrideRole(Role):
    permission: Permission = Field(default="maintain", description="Everyone with at least this access holds the role.")


class Roles(YamlSection):
    run: Role = Field(default_factory=Role, description="Who may start and stop pipelines.")
    override: OverrideRole = Field(default_factory=OverrideRole, description="Who may also skip, waive and drop jobs.")


class Events(YamlSection):
    pull_request: Literal["hint", "run", "off"] = Field(
        default="hint", description="What a push to a pull request does."
    )
    push: Name = Field(default="post-merge", description="The tier that a push to the default branch builds, or off.")
    schedule: Name = Field(default="nightly", description="The tier that the schedule builds, or off.")


class Policy(YamlSection):
    version: Version = Field(default="1", description="The format's version.")
    gate: Annotated[str, shaped(r"[\w.-][\w ./:-]{0,99}", "Use up to 100 letters, digits, spaces, _ . / : or -.")] = (
        Field(default="gpu-ci", description="The status that branch protection requires.")
    )
    prefix: Annotated[str, shaped(r"/[A-Za-z0-9_-]{1,39}", "Write a slash and one word, such as /gpu.")] = Field(
        default="/bot", description="What a command starts with."
    )
    roles: Roles = Field(default_factory=Roles, description="Who may do what.")
    runners: tuple[Runner, ...] = Field(default=(HOSTED_RUNNER,), description="Default: GitHub's hosted runners.")
    events: Events = Field(default_factory=Events, description="What happens without a comment.")
    epoch: Scalar = Field(
        default="1", description="Change it after a toolkit or driver upgrade: nothing older is reused."
    )
    queue_timeout_minutes: int = Field(
        default=720, gt=0, description="A pipeline that waits this long for a runner is cancelled."
    )


# Each entry names the commit of its policy, and those commits mostly have the same one.
@lru_cache(8)
def load_policy(content: bytes | None, file: str = POLICY_FILE) -> Policy:
    """The policy in a file's bytes; every default where there is no file."""
    policy, places = yamlfile.load(Policy, content or b"", file)
    if not policy.runners:
        raise places.error(("runners",), "the list is empty. Name a runner, or remove the key to use hosted runners.")
    for position, runner in enumerate(policy.runners):
        key = ("runners", position)
        if any(other.name.casefold() == runner.name.casefold() for other in policy.runners[:position]):
            raise places.error((*key, "name"), f"two runners are called {quoted(runner.name)}. Rename one.")
        if not runner.labels or not all(label.strip() for label in runner.labels):
            raise places.error((*key, "labels"), "a label is missing. Copy them from Settings > Actions > Runners.")
        for label in (label for label in runner.labels if "," in label):
            raise places.error((*key, "labels"), f"{quoted(label)} holds a comma. Put the labels in [brackets].")
        if "gpus" in runner.model_fields_set and bool(runner.gpus) != bool(runner.arch):
            raise places.error((*key, "gpus"), "`gpus` and `arch` go together. Give both, or neither for a CPU runner.")
    return policy


def policy_schema() -> dict[str, Any]:
    return yamlfile.json_schema(Policy, "gpu-ci-bot policy")
