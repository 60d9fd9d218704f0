import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
SOURCE_PATHS = [
    str(path) for name in ("daemon", "client", "tests") for path in (ROOT / name).rglob("*") if path.is_file()
]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        assert not anchor or anchor in list_anchors(path)


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/architecture.md", "docs/signals.md"])
def test_every_source_file_that_a_contributor_page_names_exists(name):
    paths = re.findall(r"`[./]*([\w/-]+\.(?:py|mjs))`", (ROOT / name).read_text())
    assert [path for path in paths if not any(each.endswith(f"/{path}") for each in SOURCE_PATHS)] == []
