"""Which statuses the default branch requires, for `ci-bot doctor`."""

from collections.abc import Mapping
from urllib.parse import quote

from ci_bot.forges.github.api import GitHubApi
from ci_bot.forges.github.payloads import GitHubPayload, RepositoryPayload


class _Check(GitHubPayload):
    context: str


class _Parameters(GitHubPayload):
    required_status_checks: tuple[_Check, ...] = ()


class _Rule(GitHubPayload):
    parameters: _Parameters = _Parameters()


class _Required(GitHubPayload):
    contexts: tuple[str, ...] = ()


class _Protection(GitHubPayload):
    required_status_checks: _Required = _Required()


class _Branch(GitHubPayload):
    protection: _Protection = _Protection()


def required_checks(environ: Mapping[str, str], repository: str) -> list[str]:
    """The statuses that rulesets or branch protection require. Both are read with calls that need only read access."""
    api = GitHubApi.connect(environ, repository)
    branch = quote(api.get(RepositoryPayload, "").default_branch)
    rules = api.pages(_Rule, f"/rules/branches/{branch}")
    from_rules = [check.context for rule in rules for check in rule.parameters.required_status_checks]
    return [*from_rules, *api.get(_Branch, f"/branches/{branch}").protection.required_status_checks.contexts]
