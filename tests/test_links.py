"""Every page leads to files, headings and functions that exist."""

import ast
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def links(page):
    """The text, file and anchor of each link within the repository."""
    return re.findall(r"\[([^\]]*)\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_what_a_page_links_to_exists(page):
    for text, target, anchor in links(page):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or anchor in anchors(path)
        if path.suffix == ".py" and text.startswith("`"):
            scope = ast.parse(path.read_text("utf-8"))
            for name in text.strip("`").split("."):
                members = {getattr(node, "name", None): node for node in scope.body}
                assert name in members, f"{target} does not define {text}"
                scope = members[name]


def test_the_readme_leads_to_every_page_of_the_manual():
    linked = {ROOT / target for _, target, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()
