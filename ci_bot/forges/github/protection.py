"""Which statuses the default branch requires, for `ci-bot doctor`."""

from collections.abc import Mapping
from urllib.parse import quote

from ci_bot.forges.github.api import Api
from ci_bot.forges.github.payloads import Payload, Repository


class _Check(Payload):
    context: str


class _Parameters(Payload):
    required_status_checks: tuple[_Check, ...] = ()


class _Rule(Payload):
    parameters: _Parameters = _Parameters()


class _Required(Payload):
    contexts: tuple[str, ...] = ()


class _Protection(Payload):
    required_status_checks: _Required = _Required()


class _Branch(Payload):
    protection: _Protection = _Protection()


def required_checks(environ: Mapping[str, str], repository: str) -> list[str]:
    """From rulesets and from branch protection, both through calls that need no more than read access."""
    api = Api.connect(environ, repository)
    branch = quote(api.get(Repository, "").default_branch)
    rules = api.pages(_Rule, f"/rules/branches/{branch}")
    from_rules = [check.context for rule in rules for check in rule.parameters.required_status_checks]
    return [*from_rules, *api.get(_Branch, f"/branches/{branch}").protection.required_status_checks.contexts]
