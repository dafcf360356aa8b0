import re

import pytest

from harness.views.page.markdown import from_markdown


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x>",
        "![picture](https://example.org/x.png) [link](javascript:alert(1))",
        r"$\href{javascript:alert(1)}{x}$ $\text{<img src=x>}$ $\text{&lt;script&gt;}$",
        r"$$\style{background:url(x)}{a} \color{red} <script>$$",
        "| a |\n|--:|\n| 1 |",
        "$" + "{" * 900 + "$ $\\frac$",
    ],
)
def test_a_description_can_load_and_run_nothing(text):
    tags = re.findall(r"<[^>]*>", from_markdown(text))
    assert not [tag for tag in tags if re.search("script\\b|img|style=|javascript|src=", tag)]


def test_formulas_are_drawn_and_prices_are_not():
    assert "<mfrac>" in from_markdown(r"$\frac{a}{b}$") and 'display="block"' in from_markdown("$$x$$")
    assert from_markdown("# Cost\n$5 or $6") == "<h3>Cost</h3>\n<p>$5 or $6</p>\n"


def test_each_bundled_tasks_formulas_can_be_drawn(competition):
    for task in competition.tasks.values():
        page = from_markdown(task.description)
        assert "<munderover>" in page or "<mfrac>" in page
        assert "$" not in page and "\\" not in page
