import json
import re

import pytest

from ci_bot.binaries.limits import BadBinary
from ci_bot.binaries.manifest import Manifest, ManifestEntry, check_files, dump_manifest, file_entry, parse_manifest
from tests.binaries.samples import compiled
from tests.support.project import ROOT

ENTRY = {"path": "k.cubin", "sha256": "0" * 64, "size": 1}


def manifest_json(**fields):
    return json.dumps({"format": "ci-bot-manifest", "version": 1, "files": [ENTRY], **fields})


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


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": True}, '"version" is missing or of the wrong type'),
        ({"version": 2, "files": None}, "version 2, and this ci-bot reads 1"),
        ({"files": {}}, '"files" is missing'),
        ({"files": [ENTRY, None]}, '"path" is missing'),
        ({"files": [{**ENTRY, "size": "1"}]}, '"size" is missing'),
        ({"files": [{**ENTRY, "size": None}]}, '"size" is missing'),
        ({"files": [{**ENTRY, "executable": 1}]}, '"executable" is missing'),
        ({"files": [{**ENTRY, "sha256": "0" * 64 + "\n"}]}, 'the checksum of "k.cubin" is not a SHA-256'),
        ({"job_id": None}, '"job_id" is missing'),
    ],
)
def test_a_manifest_with_a_wrong_field_is_refused_with_the_cause(fields, cause):
    with pytest.raises(BadBinary, match=cause):
        parse_manifest(manifest_json(**fields).encode())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unknown_keys_and_a_file_name_that_is_not_utf_8_are_accepted(encoding):
    text = manifest_json(files=[{**ENTRY, "path": "k\udcff", "later": 1}], later=1)
    assert parse_manifest(text.encode(encoding)) == Manifest((ManifestEntry("k\udcff", "0" * 64, 1),))


def test_verify_does_not_import_pydantic_without_a_manifest(folder):
    done = folder.write({"k.cubin": compiled("sm_80")}).run("verify", ".", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.status, "zstandard" in done.stderr, "pydantic" in done.stderr) == (0, True, False)
