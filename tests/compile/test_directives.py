import pytest

from ci_bot.compile.directives import find_includes, read_directives, without_comments


def includes_of(text):
    return list(find_includes(without_comments(text)))


@pytest.mark.parametrize(
    "text",
    [
        b"#include <a.h>",
        b"int x;\r\n \t# include<a.h> // why\r\n",
        b"/* one\ntwo */ #/**/include /* three */ <a.h>",
        b"#inc\\\nlude \\\r\n<a.h>",
        b'auto glob = "src/*";\n#include <a.h>',
        b'char quote = \'"\'; auto glob = "src/*";\n#include <a.h>',
        b"#if 0\n#include <a.h>\n#endif",
    ],
)
def test_an_ordinary_include(text):
    assert includes_of(text) == [("a.h", False, True)]


@pytest.mark.parametrize(
    "text", [b"#include_next <a.h>", b"#import <a.h>", b'auto code = "#include <a.h>";', b"\xef\xbb\xbf#include <a.h>"]
)
def test_the_cache_counts_whatever_may_be_an_include(text):
    assert includes_of(text) == [("a.h", False, False)]
    assert read_directives(text).included == ("a.h",)


def test_only_the_first_include_of_a_line_is_ordinary():
    found = includes_of(b'#include "a.h" #include "b.h"\n#include <c.h>')
    assert found == [("a.h", True, True), ("b.h", True, False), ("c.h", False, True)]


@pytest.mark.parametrize("text", [b"// #include <a.h>", b"// more \\\n#include <a.h>", b"/* open\n#include <a.h>"])
def test_a_comment_includes_nothing(text):
    assert includes_of(text) == []


def test_a_comment_separates_words():
    assert read_directives(b"#pragma/**/once").once
