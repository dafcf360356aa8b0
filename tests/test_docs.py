"""The manual's links lead somewhere, and its lists are whole."""

import dataclasses
import re

import pytest

from harness.model.cause import Cause
from harness.model.run import Run
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_page_and_its_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_every_key_of_a_record_and_every_cause_is_described():
    manual = (ROOT / "docs" / "records.md").read_text()
    names = [*(field.name for field in dataclasses.fields(Run)), *(cause.value for cause in Cause)]
    assert [name for name in names if f"`{name}`" not in manual] == []
