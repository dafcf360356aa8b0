import dataclasses
import os
import re
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.common.errors import UsageError
from harness.model.verdict import Verdict
from harness.ranking.boards import Boards
from harness.ranking.suite import Problem, Sample, Suite
from harness.views.page.axis import LogAxis
from harness.views.page.destination import write_page
from harness.views.page.history import history_of
from harness.views.page.render import render_page
from harness.views.page.roofline import LEADERS, Roofs, roofline_of
from harness.views.page.standings import standings_of
from harness.views.page.suite import render_suite
from tests.support import ROOT, TASK_VERSIONS, json_lines, kernelrank, rank, record, shipped_store

HOSTILE = [
    "<script>window.ran = 1</script>",
    "</script></style></title></svg><img src=x onerror='window.ran = 1'>",
    '" autofocus onfocus="window.ran = 1" x="',
    "' onmouseover='window.ran = 1",
    "<!-- {{ 7 * 7 }} &amp; ]]>",
    "\u202egnp.exe\u2066\x00\x1b[2J",
    "W" * 10_000,
    "שלום 核 🚀 Z" + "\u0351" * 80,
]


def board_of(*runs):
    (board,) = rank(runs, TASK_VERSIONS)
    return board


def with_shapes(run, *changes):
    return dataclasses.replace(
        run, benchmarks=tuple(dataclasses.replace(run.benchmarks[0], **change) for change in changes)
    )


def on_day(day, *arguments):
    return record(*arguments, submitted_at=f"2026-01-{day:02}T12:00:00+00:00")


def cells_of(board, label):
    table = standings_of(board)
    index = [column.label for column in table.columns].index(label)
    return [cells[index] for cells in table.rows]


def named_boards(names):
    """A board for each name, with that name in every place that holds someone else's text."""
    boards = []
    for name in names:
        runs = [
            with_shapes(record(entry, score_us, author=author), {"shape": {name: name}, "limit": name})
            for entry, author, score_us in [(name, "", 20), ("plain", name, 10)]
        ]
        boards.append(dataclasses.replace(board_of(*runs), task=name, device=name))
    return boards


def test_a_shapes_interval_is_the_latest_runs_scaled_to_the_pooled_time():
    latest = with_shapes(record(score_us=40), {"low_us": 36, "high_us": 44})
    board = board_of(record(score_us=10), record(score_us=20), latest)
    (shape,), (score,) = cells_of(board, "S1"), cells_of(board, "Score")
    assert (shape.text, shape.interval) == ("20.00", "18.00–22.00")
    assert score.interval == f"{board.rows[0].low_us:.2f}–{board.rows[0].high_us:.2f}"
    assert cells_of(board, "Runs")[0].text == "3"


def test_a_row_with_fewer_shapes_keeps_its_columns():
    board = board_of(with_shapes(record("two", 10), {}, {}), record("one", 20))
    assert [cell.text for cell in cells_of(board, "S2")] == ["10.00", ""]


def test_only_the_marks_in_use_are_explained():
    board = board_of(record("a", emulated=("scaled_mm",)), record("b"))
    assert list(standings_of(board).legend) == ["=", "E"]
    assert "mostly times our emulation" in render_page([board], "")


@given(st.floats(1e-9, 1e9), st.floats(1, 1e12))
def test_an_axis_holds_its_values_and_a_few_distinct_ticks(low, ratio):
    axis = LogAxis.around([low, low * ratio])
    assert 0 < axis.place(low) <= axis.place(low * ratio) < 100
    assert 2 <= len({tick.label for tick in axis.ticks}) == len(axis.ticks) <= 7
    for tick in axis.ticks:
        assert 0 <= tick.at <= 100
        value = float(tick.label.rstrip("kM").replace(",", "")) * {"k": 1e3, "M": 1e6}.get(tick.label[-1], 1)
        assert axis.place(value) == pytest.approx(tick.at, abs=0.02)


def test_a_roof_is_drawn_only_where_a_floor_shows_it():
    memory = board_of(record())
    compute = board_of(with_shapes(record(), {"operations": 4e7, "floor_us": 8, "limit": "compute"}))
    elsewhere = dataclasses.replace(compute, device="another card")
    assert roofline_of(memory, [memory, elsewhere]).roofs == Roofs(gb_s=4, tflop_s=None)
    assert roofline_of(compute, [compute]).roofs == Roofs(gb_s=None, tflop_s=5)
    assert "unknown matrix rate" in render_page([memory], "")

    plot = roofline_of(memory, [memory, compute])
    assert plot.roofs == Roofs(gb_s=4, tflop_s=5)
    left, ridge, right = plot.corners
    assert left.y > ridge.y == right.y
    (floor,), (point,) = plot.floors, plot.series[0].points
    share = (floor.x - left.x) / (ridge.x - left.x)
    assert floor.y == pytest.approx(left.y + share * (ridge.y - left.y), abs=0.05)
    assert point.x == floor.x and point.y > floor.y
    assert point.label == "entry, S1: 0.4 TFLOP/s at 200 FLOP/byte"


def test_a_task_that_states_no_work_has_no_roofline():
    page = render_page([board_of(with_shapes(record(), {"operations": 0, "floor_us": 0}))], "")
    assert "Roofline" not in page and "GB/s" not in page and "Best score over time" in page


def test_the_best_score_steps_down_on_a_true_time_axis():
    runs = on_day(1, "a", 100), on_day(2, "b", 10), on_day(3, "slow", 50), on_day(5, "c", 1)
    plot = history_of(board_of(*runs))
    assert [step.name for step in plot.steps] == ["a", "b", "c"] and plot.to_scale
    a, b, c = (step.point for step in plot.steps)
    assert (b.x - a.x) / (c.x - a.x) == pytest.approx(1 / 4)
    assert b.y - a.y == pytest.approx(c.y - b.y, abs=0.02) and a.y < c.y
    assert [tick.label for tick in plot.x_ticks] == ["2026-01-01 12:00", "2026-01-05 12:00"]


def test_steps_that_no_date_sets_apart_are_evenly_spaced_and_say_so():
    board = board_of(record("a", 30), record("b", 20), record("c", 10))
    a, b, c = (step.point.x for step in history_of(board).steps)
    assert b - a == c - b > 0
    assert "evenly spaced" in render_page([board], "")


def test_a_best_version_that_has_left_the_board_is_explained():
    first, second = on_day(1, "a", 10, "v1"), on_day(2, "a", 20, "v2")
    assert "which is slower" in render_page([board_of(first, second)], "")
    assert "which is slower" not in render_page([board_of(first)], "")


def test_a_page_says_what_it_cannot_show():
    assert "No entry is ranked yet" in render_page([], "")
    stale = render_page([board_of(record(fingerprint="old"))], "")
    assert "1 stale run not ranked" in stale and "<table" not in stale and "<figure" not in stale
    board = board_of(record(), record("noisy", disturbed="shared"))
    page = render_page([board], "")
    assert "1 disturbed run not ranked" in page and "1 version took the lead" in page
    assert "nothing of GPU speed" not in page
    assert "nothing of GPU speed" in render_page([dataclasses.replace(board, device_kind="cpu")], "")


@given(st.text(st.characters(exclude_categories=()), min_size=1))
def test_no_title_changes_the_markup(text):
    def tags(title):
        return re.findall(r"<[^>]*>", render_page([], title).encode().decode())

    assert tags(f"<{text}>") == tags("plain")


def test_the_command_writes_the_shipped_boards(tmp_path):
    shipped_store(tmp_path)
    rows = json_lines(kernelrank("leaderboard", "--out", tmp_path, "--json"))
    boards = {(row["task"], row["device"]) for row in rows}
    done = kernelrank("report", "--out", tmp_path, "--json")
    assert json_lines(done) == [{"file": str(tmp_path / "report.html"), "boards": len(boards)}]
    assert (tmp_path / "report.html").read_text().count('scope="row"') == len(rows) > 0

    file = tmp_path / "site" / "index.html"
    done = kernelrank("report", file, "--out", tmp_path, "--task", "nvfp4_gemv", "--title", "Spring cup")
    page = file.read_text()
    assert done.returncode == 0 and str(file) in done.stdout
    assert "<title>Spring cup</title>" in page and "nvfp4_gemv" in page and "nvfp4_gemm" not in page

    kept = (tmp_path / "leaderboard.csv").read_bytes()
    done = kernelrank("report", tmp_path / "leaderboard.csv", "--out", tmp_path)
    assert done.returncode == 2 and "would be lost" in done.stderr
    assert (tmp_path / "leaderboard.csv").read_bytes() == kept


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("folder.html", "it is a folder"),
        ("entry.py", "would be lost"),
        ("link.html", "would be lost"),
        ("pipe.html", "would be lost"),
        ("new.csv", "does not end in .html"),
        ("entry.py/page.html", "is a file, not a folder"),
        ("n" * 300 + ".html", "too long"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_lost(tmp_path, name, problem):
    (tmp_path / "folder.html").mkdir()
    (tmp_path / "entry.py").write_text("import torch")
    (tmp_path / "link.html").symlink_to("entry.py")
    os.mkfifo(tmp_path / "pipe.html")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(UsageError, match=problem):
        write_page(tmp_path / name, "<p>")
    assert set(tmp_path.rglob("*")) == before and (tmp_path / "entry.py").read_text() == "import torch"


def test_a_write_that_fails_leaves_the_old_page(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    write_page(tmp_path / "page.html", "<old>")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(UsageError, match="No space left"):
        write_page(tmp_path / "page.html", "<new>")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["<old>"]


def test_writers_at_once_leave_one_whole_page_with_its_link_and_mode(tmp_path):
    file, link = tmp_path / "page.html", tmp_path / "link.html"
    file.touch(0o640)
    mode = stat.S_IMODE(file.stat().st_mode)
    link.symlink_to(file)
    pages = [f"<{number}>" * 100_000 for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_page, [link] * 8, pages))
    assert file.read_text() in pages and link.is_symlink() and stat.S_IMODE(file.stat().st_mode) == mode


def test_the_report_never_imports_torch():
    code = "import sys, harness.cli.report; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "jinja2" in modules and "torch" not in modules


@pytest.fixture
def three():
    unstated = with_shapes(record("entry10", 20), {"operations": 0})
    return [board_of(record("zebra", 9), unstated, record("entry9", 100))]


def test_hostile_text_stays_text_in_a_browser(browser):
    outline, elements = "[e.tagName, ...e.getAttributeNames()].join()", ":not(wbr)"
    browser.open(named_boards(f"name{number}" for number in range(len(HOSTILE))))
    harmless = browser.each(elements, outline)
    browser.open(named_boards(HOSTILE), title=HOSTILE[1])
    assert browser.each(elements, outline) == harmless
    assert browser.driver.title == HOSTILE[1]
    for name in HOSTILE[:5]:
        assert {name, f"{name}/plain"} <= set(browser.shown_names())
    assert r"\u202egnp.exe\u2066\x00\x1b[2J" in browser.shown_names()
    assert not set(browser.file.read_text()) & set("\u202e\u2066\x00\x1b")
    browser.button("Entry").click()
    assert browser.value("window.ran") is None and browser.complaints() == []


def test_the_page_loads_nothing_and_its_policy_stops_what_is_not_its_own(browser, three):
    browser.open(three)
    assert browser.value("performance.getEntriesByType('resource')") == [] == browser.complaints()
    assert browser.each("[src], [href]:not([href^='#'])") == []
    added = "<script>window.ran = 1</script><style>h1 { display: none }</style><img src='x.png'>"
    browser.file.write_text(browser.file.read_text().replace("<main>", f"<main>{added}"))
    browser.driver.refresh()
    assert browser.value("window.ran") is None and browser.each("h1", "e.checkVisibility()") == [True]
    assert sum("Content Security Policy" in message for message in browser.complaints()) == 3


def test_columns_sort_by_mouse_and_keyboard(browser, three):
    browser.open(three)
    for label, order, names in [
        ("Score", "ascending", ["zebra", "entry10", "entry9"]),
        ("Score", "descending", ["entry9", "entry10", "zebra"]),
        ("Entry", "ascending", ["entry9", "entry10", "zebra"]),
        ("SoL", "descending", ["zebra", "entry9", "entry10"]),
        ("SoL", "ascending", ["entry9", "zebra", "entry10"]),
    ]:
        browser.button(label).click()
        assert browser.shown_names() == names
        assert browser.each("[aria-sort]", "[e.textContent, e.ariaSort]") == [[label, order]]
    browser.button("#").send_keys("\n")
    assert browser.shown_names() == ["zebra", "entry10", "entry9"]
    browser.driver.switch_to.active_element.send_keys("\t")
    browser.driver.switch_to.active_element.send_keys(" ")
    assert browser.shown_names() == ["entry9", "entry10", "zebra"]


@pytest.mark.parametrize("width", [320, 375])
def test_a_phone_shows_each_score_without_scrolling_sideways(browser, width):
    browser.open(named_boards(HOSTILE), title="W" * 500, width=width)
    browser.each("details", "e.open = true")
    assert browser.value("document.documentElement.scrollWidth") == width
    assert max(browser.each("td:nth-child(3), .plot", "e.getBoundingClientRect().right")) < width
    assert min(browser.each(".plot text", "e.getBoundingClientRect().height")) >= 12


def test_eight_boards_fit_a_laptop_with_their_last_header_and_whole_words(browser, competition, tmp_path):
    boards = Boards(shipped_store(tmp_path), competition.task_versions).all()
    names = {"author": "margarethe_van_der_berg", "submission": "warp_specialised_v12", "judge_clock": True}
    long = [dataclasses.replace(b, rows=[dataclasses.replace(r, **names) for r in b.rows]) for b in boards]
    browser.open([*boards, *long])
    assert browser.each(".scroller", "e.scrollWidth - e.clientWidth") == [0] * 8
    assert browser.each("nav .task", "e.offsetHeight < 30") == [True] * 8
    browser.open([*boards, *long], width=360)
    words = "[...e.childNodes].filter(n => n.data).map(n => (r => (r.selectNode(n), r))(new Range()))"
    lines = f"{words}.map(r => new Set([...r.getClientRects()].filter(b => b.width).map(b => b.top)).size)"
    assert {count for name in browser.each("nav .task, h2 > bdi, .name bdi", lines) for count in name} == {1}


def test_a_search_finds_rows_past_the_fold_and_the_page_says_what_and_when(browser, three):
    (row,) = (board := board_of(record())).rows
    rows = [dataclasses.replace(row, rank=n, submission=f"e{n}") for n in range(1, 61)]
    browser.open([*three, dataclasses.replace(board, rows=tuple(rows))])
    assert browser.each(".description > p") == ["task"] * 2
    assert re.search(r"Updated 2\d{3}-\d\d-\d\d \d\d:\d\d UTC", browser.each("header")[0])
    (field := browser.driver.find_element("css selector", "[type=search]")).send_keys(" E57")
    assert browser.shown_names() == ["e57"] and browser.each("output") == ["1 row found"]
    field.send_keys("\b" * 4)
    assert len(browser.shown_names()) == 53 and browser.complaints() == []


def test_the_page_reads_without_scripts(browser, three):
    browser.open(three, scripts=False)
    assert browser.shown_names() == ["zebra", "entry10", "entry9"] and browser.each("button") == []
    assert browser.each(".plot", "e.checkVisibility()") == [True, True]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_colours_follow_the_readers_scheme(browser, three, scheme):
    browser.open(three, scheme=scheme)
    ink, paper = (
        max(map(int, re.findall(r"\d+", browser.each("section", f"getComputedStyle(e).{name}")[0])))
        for name in ("color", "backgroundColor")
    )
    assert (paper - ink if scheme == "light" else ink - paper) > 150


def test_a_long_board_is_folded_but_sorts_whole(browser):
    board = board_of(record())
    (row,) = board.rows
    rows = [dataclasses.replace(row, rank=n, score_us=10.0 + n, submission=f"e{n}") for n in range(1, 5001)]
    browser.open([dataclasses.replace(board, rows=tuple(rows))])
    assert browser.shown_names() == [f"e{n}" for n in range(1, 51)]
    assert browser.each("label") == ["Show all 5,000 rows, not only the first 50"]
    assert len(browser.each(".roofline .plot .entry")) == LEADERS
    browser.button("#").click()
    assert browser.shown_names()[0] == "e5000"
    browser.driver.find_element("tag name", "label").click()
    assert len(browser.shown_names()) == 5000


def test_a_suites_page_gives_each_failures_cause_and_its_whole_text(browser):
    reasons = {
        "the extension did not compile:\nline 3: error: no `x`\n    x = 1;": (
            "the extension did not compile: line 3: error: no `x`"
        ),
        'File "submission.py", line 9\n    def (\nSyntaxError: invalid syntax': "SyntaxError: invalid syntax",
    }
    runs = [
        record(verdict=Verdict.BUILD_ERROR, score_us=None, benchmarks=(), reason=reason) for reason in reasons
    ]
    suite = Suite("model", "card", "cuda", "eager", [Problem("1_ReLU", 1, [*map(Sample, runs)])])
    write_page(browser.file, render_suite(suite))
    browser.driver.get(browser.file.as_uri())
    assert browser.each("td summary") == [
        f"#{n} build-error: {gist}" for n, gist in enumerate(reasons.values())
    ]
    assert browser.each("td pre") == [*reasons]
