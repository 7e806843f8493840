"""The search for secrets in files."""

import base64
import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import pytest
import zstandard

from ci_bot.masking import Masker
from ci_bot.worker.leaks import MAX_LAYERS, MayLeak, SecretSearch

VALUE = 'pa55/"w&rd<é>+x'
KEY = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2 + "\n-----END PRIVATE KEY-----\n"
FILLER = random.Random(1).randbytes(3000).hex().encode()


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", b"\x1f\x8b only looks like gzip")
        archive.writestr("second", content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("member")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstandard.compress,
    "two zstd frames": lambda content: zstandard.compress(b"first") + zstandard.compress(content),
    "zip": zipped,
    "nested": lambda content: zipped(zstandard.compress(tarred(gzip.compress(content)))),
    "cut off": lambda content: gzip.compress(content + FILLER)[:-100],
}


@pytest.fixture
def check(tmp_path):
    def check(content, name="file", **options):
        (tmp_path / name).write_bytes(content)
        SecretSearch({"PASSWORD": VALUE, "KEY": KEY, "PIN": "x7q4"}, **options).check(tmp_path, name)

    return check


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_a_secret_is_found_however_it_is_packed(check, pack):
    check(pack(FILLER))
    with pytest.raises(MayLeak, match="holds the secret PASSWORD"):
        check(pack(FILLER + VALUE.encode() + FILLER))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_secret_is_found_across_two_reads(check, pack):
    with pytest.raises(MayLeak):
        check(pack(b"." * ((1 << 20) - 5) + VALUE.encode()))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(VALUE),
        quoteattr(f"'{VALUE}"),
        quote(VALUE, safe=""),
        *(base64.b64encode(f"{user}:{VALUE}".encode()).decode() for user in ("a", "ab", "abc")),
        "the pin is x7q4",
        KEY.replace("\n", "\n    "),
    ],
)
def test_other_spellings_are_found_and_masked(check, text):
    with pytest.raises(MayLeak):
        check(text.encode())
    assert "***" in Masker(declared=[VALUE, KEY, "x7q4"])(text)


def test_the_header_of_a_key_is_no_secret(check):
    check(b"-----BEGIN PRIVATE KEY-----\n")


def test_a_files_name_is_searched_too(check):
    with pytest.raises(MayLeak, match="PIN"):
        check(b"", "log-x7q4.txt")


def test_what_cannot_be_searched_counts_as_a_leak(check):
    deep = FILLER
    for _ in range(MAX_LAYERS + 1):
        deep = gzip.compress(deep)
    encrypted = bytearray(zipped(FILLER))
    encrypted[encrypted.rindex(b"PK\1\2") + 8] |= 1
    for content in (deep, encrypted, gzip.compress(bytes(2 << 20))):
        with pytest.raises(MayLeak, match="searched for secrets"):
            check(content, max_unpacked_bytes=1 << 20)
