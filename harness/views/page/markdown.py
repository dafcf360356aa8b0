"""A task's description as HTML: Markdown, with formulas between dollar signs. It can load and run nothing."""

import functools
import html
from typing import Any
from xml.etree import ElementTree

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

from harness.common.text import printable

_LONGEST_DESCRIPTION = 20_000
_LONGEST_FORMULA = 2000
# LaTeX can also ask for links and styles.
_MATH_ATTRIBUTES = {
    *("display", "displaystyle", "mathvariant", "stretchy", "fence", "form", "accent", "linethickness"),
    *("width", "minsize", "maxsize", "lspace", "rspace", "columnalign", "movablelimits", "scriptlevel"),
}


@functools.lru_cache(256)
def from_markdown(text: str) -> Markup:
    """Its headings begin at the third level, below those of the page."""
    parser = _parser()
    tokens = parser.parse(printable(text[:_LONGEST_DESCRIPTION], keep="\n\t"))
    top_level = min((int(token.tag[1]) for token in tokens if token.type == "heading_open"), default=1)
    for token in tokens:
        token.attrs.pop("style", None)  # which the page's policy forbids
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(6, int(token.tag[1]) - top_level + 3)}"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default").disable("image")
    return parser.use(
        dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False, renderer=_formula
    )


def _formula(latex: str, options: dict[str, Any]) -> str:
    """MathML, which browsers draw themselves. What cannot be converted is shown as it was written."""
    as_written = f"<code>{html.escape(latex)}</code>"
    if len(latex) > _LONGEST_FORMULA:
        return as_written
    try:
        math = convert_to_element(latex, display="block" if options["display_mode"] else "inline")
    except Exception:  # the library's errors have no common class
        return as_written
    for element in math.iter():
        element.attrib = {name: value for name, value in element.attrib.items() if name in _MATH_ATTRIBUTES}
        element.text = element.text and printable(html.unescape(element.text))
    return ElementTree.tostring(math, encoding="unicode")
