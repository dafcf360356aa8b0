"""An entry that is right only on a task's narrow values ranks below all that are right on every value."""

import csv
import dataclasses
import io

import pytest

from harness.ranking.points import overall, points_on
from tests.server.site import GEMV, running_site
from tests.support import RIGHT, assert_verdict, entry, kernelrank, placing, rank, record, store_of

# It clears each value's sign and the high half of each byte, which the competition's values never use.
NARROW = entry(
    "a, b, *rest = data\n"
    "return ref_kernel([(it.view(torch.uint8) & 7).view(it.dtype) for it in (a, b)] + rest)"
)


def narrow(name, score_us, **fields):
    return record(name, score_us, full_range=False, author=name, **fields)


def test_it_ranks_last_and_never_ties_with_a_right_entry():
    runs = [narrow("quick", 1), narrow("same", 10), record("right", 10), record("slow", 900)]
    (board,) = rank(runs)
    assert [(row.rank, row.submission) for row in board.rows] == [
        (1, "right"),
        (2, "slow"),
        (3, "quick"),
        (4, "same"),
    ]
    assert placing(*runs).row.rank == 3


def test_its_points_are_below_those_of_every_right_entry():
    (board,) = rank([narrow("quick", 1), record("a", 10, author="ann"), record("b", 1e6, author="bob")])
    assert points_on(board) == pytest.approx({"ann": 100, "bob": 0.001, "quick": 0.0005})
    assert [(it.rank, it.author, it.points) for it in overall({"task": points_on(board)})] == [
        (1, "ann", 100),
        (2, "bob", 0.001),
        (3, "quick", 0.0005),
    ]


def test_the_site_and_its_export_rank_it_last(tmp_path):
    with running_site(tmp_path) as site:
        site.service.after_judging = lambda run: dataclasses.replace(run, full_range=run.score_us > 5)
        for who, source in (("ann", "# passed 1"), ("bob", "# passed 12"), ("bob", "# passed 2")):
            site.judged(who, source)
        assert site.board() == [("bob", 12), ("ann", 1)]
        text = site.get("olga", "/api/export.csv").content.decode("utf-8-sig")
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(text))}
    assert [(rows[name][f"{GEMV} rank"], rows[name]["points"]) for name in ("bob", "ann")] == [
        ("1", "100.0"),
        ("2", "50.0"),
    ]


def test_a_real_one_passes_and_is_last_in_the_terminal_the_file_and_the_page(cpu):
    right = cpu.run(RIGHT, name="thorough")
    run = cpu.run(NARROW, name="hasty")
    assert_verdict(run, "passed")
    assert run.full_range is False and "ranks below every entry that is right" in run.feedback()

    store = store_of([dataclasses.replace(run, score_us=right.score_us / 10), right])
    table = kernelrank("leaderboard", "--out", store.folder).stdout
    kernelrank("report", "--out", store.folder)
    files = [(store.folder / name).read_text() for name in ("leaderboard.csv", "report.html")]
    for view in (table, *files):
        assert view.index("thorough") < view.index("hasty")
