"""The manual's generated pages are current, and its links lead somewhere."""

import re

from driver import ROOT, execute

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_references_are_current(tmp_path):
    execute(ROOT / "scripts/references", tmp_path)
    for name in ("ops.md", "passes.md"):
        written = (tmp_path / name).read_text(encoding="utf-8")
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == written, (
            "run scripts/references"
        )


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links():
    links = [
        (page, (page.parent / file) if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > len(PAGES)
    for page, target, anchor in links:
        assert target.exists(), page
        assert not anchor or anchor in anchors(target), page
