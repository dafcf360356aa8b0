"""Renders boards as one HTML page."""

import base64
import functools
import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib import resources

import jinja2
from markupsafe import Markup

from harness.common import clock
from harness.common.text import plural, printable, shorten
from harness.common.version import __version__
from harness.model.task import shape_label
from harness.ranking.board import Board
from harness.views.page.history import history_of
from harness.views.page.markdown import from_markdown
from harness.views.page.roofline import roofline_of
from harness.views.page.standings import standings_of
from harness.views.table import CHECKED_ONLY, checked_only_names, remarks, remarks_on_runs, score_rule
from harness.views.terminal import figure

# Room for any real name, and for a shape of many groups, while no one's text can take over the page.
_MAX_TEXT_LENGTH = 200
_LONGEST_BLOCK = 100_000


def render_page(
    boards: Sequence[Board],
    title: str,
    descriptions: Mapping[str, str] | None = None,
    others: Sequence[Board] = (),
) -> str:
    """Render the boards as a page. `descriptions` are by task. A device's roofs also rest on the `others`."""
    parts = {
        task: re.split(r"\n\s*\n", text.strip(), maxsplit=1) for task, text in (descriptions or {}).items()
    }
    values = {"title": title.strip() or "Leaderboard", "boards": boards, "descriptions": parts}
    return render("page.html", values | {"all_boards": [*boards, *others]})


def render(template: str, values: Mapping[str, object]) -> str:
    """Render a page that holds its own style and script."""
    style = asset("page.css")
    script = asset("sort.js") + asset("search.js")
    return _template(template).render(
        values,
        updated=clock.label(clock.read(clock.now()).replace(second=0, microsecond=0)),
        version=__version__,
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


@functools.cache
def _template(name: str) -> jinja2.Template:
    return make_environment().get_template(name)


def make_environment(*loaders: jinja2.BaseLoader) -> jinja2.Environment:
    """An environment with the page's templates and those of `loaders`, where every value is made safe."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*loaders, jinja2.FunctionLoader(asset)]),
        auto_reload=False,
        autoescape=True,
        finalize=_sanitised,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=figure, plural=plural, shape_label=shape_label, breakable=_breakable)
    environment.globals.update(standings_of=standings_of, roofline_of=roofline_of, history_of=history_of)
    environment.globals.update(remarks=remarks, remarks_on_runs=remarks_on_runs, score_rule=score_rule)
    environment.globals.update(checked_only_names=checked_only_names, checked_only_heading=CHECKED_ONLY)
    environment.filters.update(whole=whole, markdown=from_markdown)
    return environment


def _sanitised(value: object) -> object:
    """Make a string printable and limit its length.

    Every value passes through here on its way to being escaped, so no template can forget to.
    """
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    text = printable(value)
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    half = _MAX_TEXT_LENGTH // 2
    return f"{text[:half]}…{text[-half:]}"


def _breakable(name: str) -> Markup:
    """A name that may wrap between its words. A browser sees none in `nvfp4_dual_gemm`."""
    return Markup("<wbr>").join(re.split(r"(?<=[_./])(?=\w)", str(_sanitised(name))))


def whole(text: str, limit: int = _LONGEST_BLOCK) -> Markup:
    """Escape a text of many lines, such as a log. Other values are cut to the length of a name."""
    return Markup.escape(printable(shorten(text, limit), keep="\n\t"))


def asset(name: str) -> str:
    return resources.files("harness.views.page").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
