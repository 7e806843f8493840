import re

from ci_bot.binaries.manifest import Manifest, ManifestEntry, check_files, dump_manifest, file_entry, parse_manifest
from tests.support.project import ROOT


def test_a_manifest_reads_back_and_does_not_depend_on_the_order(folder):
    folder.write({"bin/tool": b"#!/bin/sh", "empty": b""})
    (folder.root / "bin/tool").chmod(0o755)
    files = (file_entry(folder.root, "bin/tool"), file_entry(folder.root, "empty"))

    assert [(entry.size, entry.executable) for entry in files] == [(9, True), (0, False)]
    assert parse_manifest(dump_manifest(Manifest(files[::-1], "k-sm_80", "f00d"))) == Manifest(files, "k-sm_80", "f00d")


def test_each_file_that_is_absent_or_differs_is_one_problem(folder):
    names = ["same", "edited", "gone"]
    folder.write(dict.fromkeys(names, b"one"))
    entries = [file_entry(folder.root, name) for name in names] + [
        ManifestEntry("a/../../b", "0" * 64),
        ManifestEntry("x" * 300, "0"),
    ]
    folder.write({"edited": b"two", "gone": None})
    problems = check_files(entries, folder.root)
    assert [problem.path for problem in problems] == ["edited", "gone", "manifest.json", "x" * 300]


def test_the_documented_manifest_is_what_is_written():
    text = re.search(r"```json\n(.*?)```", (ROOT / "docs/binaries.md").read_text(), re.DOTALL)[1].encode()
    assert dump_manifest(parse_manifest(text)) == text
