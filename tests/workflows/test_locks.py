"""The locks in requirements/ hold what pyproject.toml asks for. requirements/lock.sh writes them again."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.project import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {"base": [], "cuda": ["cuda"], "dev": ["dev", "lint"]}
PIN = re.compile(r"([\w.-]+==[\w.]+(?: ; [^\\]+)?)(?: \\\n +--hash=sha256:[0-9a-f]{64})+\n")


def pins(lock):
    text = re.sub(r"^#.*\n", "", (ROOT / "requirements" / f"{lock}.txt").read_text(), flags=re.MULTILINE)
    assert PIN.sub("", text) == "", "a lock holds names, versions and hashes, and no address"
    here = [pin for pin in map(Requirement, PIN.findall(text)) if not pin.marker or pin.marker.evaluate()]
    return {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in here}


def asked_for(extras):
    for line in [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]:
        requirement = Requirement(line)
        yield from asked_for(requirement.extras) if requirement.name == PROJECT["name"] else [requirement]


@pytest.mark.parametrize("lock", EXTRAS)
def test_a_lock_satisfies_pyproject(lock):
    pinned = pins(lock)
    for requirement in [*map(Requirement, PROJECT["dependencies"]), *asked_for(EXTRAS[lock])]:
        version = pinned.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, f"{requirement}: run requirements/lock.sh"


def test_the_action_installs_the_versions_that_are_tested():
    assert pins("base").items() < pins("cuda").items() < pins("dev").items()
