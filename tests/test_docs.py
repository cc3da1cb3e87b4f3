"""The manual holds together: its links lead somewhere, and it leaves out no page and no command."""

import re

import pytest
from django.core.management import get_commands

from tests.support.servers import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / (name or page.name)).resolve(), anchor) for name, anchor in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_links_every_page():
    assert {page.resolve() for page in PAGES} - {target for target, _ in links(README)} == set()


def test_every_command_is_shown():
    manual = "".join(page.read_text() for page in [README, *PAGES])
    ours = [name for name, app in get_commands().items() if app in ("accounts", "approvals", "config", "runs")]
    assert [name for name in ours if f"foldline {name}" not in manual] == []
