"""The manual's examples work, its links lead somewhere, and its tables are those of the code."""

import re

import pytest
from markdown_it import MarkdownIt

from ci_bot.commands.parse import parse_comment
from ci_bot.matrix.definitions import required_definitions, tier_definitions
from ci_bot.matrix.schema import MatrixFile, Target, load_matrix
from ci_bot.policy import Policy, load_policy
from scripts.generate import generated
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOKENS = {page: MarkdownIt("commonmark").enable("table").parse(page.read_text()) for page in PAGES}
YAML = {
    f"{page.name}:{token.map[0] + 1}": token.content
    for page in PAGES
    for token in TOKENS[page]
    if token.info == "yaml" and not token.content.startswith("# workflow")
}
CODE = [
    span.content
    for page in PAGES
    for token in TOKENS[page]
    for span in token.children or [token]
    if span.type in ("fence", "code_inline")
]
COMMENTS = sorted(
    {comment for code in CODE for comment in re.findall(r'^/bot \w.*|(?<=")/bot [^"]*', code, re.MULTILINE)}
    # The table of verbs names it without the reason that it needs.
    - {"/bot skip"}
)


@pytest.mark.parametrize("text", YAML.values(), ids=YAML)
def test_a_yaml_example_loads(text):
    if "targets:" not in text:
        assert load_policy(text.encode()) != Policy()
        return
    matrix = load_matrix(text.encode())
    assert required_definitions(matrix)
    assert all(tier_definitions(matrix, tier) for tier in matrix.tiers)


@pytest.mark.parametrize("comment", COMMENTS)
def test_a_comment_example_parses(comment):
    assert parse_comment(comment, "/bot").verb in comment


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = [span.attrs["href"] for token in TOKENS[page] for span in token.children or [] if span.type == "link_open"]
    for path, _, anchor in (link.partition("#") for link in links if "://" not in link):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_key_is_documented():
    documented = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/files.md").read_text(), re.MULTILINE))
    assert documented == {*MatrixFile.model_fields, *Target.model_fields, *Policy.model_fields}


def test_generated_files_are_current():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], "Run `make generate`."
