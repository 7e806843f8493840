"""One name means one thing."""

import ast
from collections import defaultdict

from tests.support.project import ROOT


def test_no_two_public_classes_share_a_name():
    files = defaultdict(list)
    for path in (ROOT / "ci_bot").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(str(path.relative_to(ROOT)))
    assert files["Job"] == ["ci_bot/model/job.py"]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
