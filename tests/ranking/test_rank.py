import pytest

from harness.model.run import ShapeOutcome
from harness.model.verdict import Verdict
from tests.support import TASK_VERSIONS, placing, rank, record


def standings(*runs):
    return [
        (row.rank, row.latest.submission, row.score_us) for b in rank(runs, TASK_VERSIONS) for row in b.rows
    ]


def failed(verdict, version):
    return record(version=version, verdict=verdict, mode="test")


def test_rows_go_by_score_with_speedups_over_the_baseline():
    (board,) = rank(
        [record("baseline", 100), record("fast", 4), record("baseline", 50, author="a")], TASK_VERSIONS
    )
    assert [(row.rank, row.speedup) for row in board.rows] == [(1, 25), (2, 2), (3, 1)]


def test_a_version_is_scored_by_the_median_of_its_runs_not_the_luckiest():
    assert standings(record(score_us=10), record(score_us=8), record(score_us=11)) == [(1, "entry", 10)]


def test_the_latest_version_is_shown_even_if_slower():
    assert standings(record(score_us=5), record(score_us=9, version="v2")) == [(1, "entry", 9)]


def test_going_back_to_a_version_pools_its_earlier_runs():
    assert standings(record(score_us=5), record(score_us=9, version="v2"), record(score_us=7)) == [
        (1, "entry", 6)
    ]


@pytest.mark.parametrize("verdict", [Verdict.WRONG, Verdict.UNFAIR])
def test_a_version_found_at_fault_leaves_for_good(verdict):
    runs = [record(score_us=9), record(score_us=5, version="v2"), failed(verdict, "v2"), record(version="v2")]
    assert standings(*runs) == [(1, "entry", 9)]


@pytest.mark.parametrize("verdict", [Verdict.CRASHED, Verdict.TIMEOUT, Verdict.HARNESS_ERROR])
def test_other_failures_leave_the_row(verdict):
    assert standings(record(), failed(verdict, "v1"), failed(verdict, "v2")) == [(1, "entry", 10)]


@pytest.mark.parametrize("fields", [{"mode": "benchmark"}, {"mode": "test"}, {"replay": True}])
def test_runs_that_are_never_ranked(fields):
    assert standings(record(**fields)) == []


@pytest.mark.parametrize(
    "fields", [{"fingerprint": "old"}, {"method": 0}, {"emulation_versions": {"scaled_mm": 0}}]
)
def test_stale_runs_are_counted_and_not_ranked(fields):
    (board,) = rank([record(**fields)], TASK_VERSIONS)
    assert (board.rows, board.stale_runs) == ((), 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"shapes": (ShapeOutcome("benchmark", {"precision": "fp32"}, Verdict.PASSED, ""),)},
        {"warnings": ("weak task: an entry that returns zeros passes at n=1",)},
    ],
)
def test_a_run_from_before_the_strong_check_is_stale_only_where_that_applies(fields):
    (board,) = rank([record("old", check=0, **fields), record("elsewhere", check=0)], TASK_VERSIONS)
    assert ([row.submission for row in board.rows], board.stale_runs) == (["elsewhere"], 1)


def test_the_exact_answer_clears_a_version_that_an_older_check_called_wrong():
    blamed = record(verdict=Verdict.WRONG, check=0)
    assert standings(blamed, record(check=1)) == []
    assert standings(blamed, record(check=1, original_verdict=Verdict.WRONG)) == [(1, "entry", 10)]


def test_devices_and_authors_are_kept_apart():
    boards = rank([record(author="a"), record(author="b"), record(author="a", device="other")], TASK_VERSIONS)
    assert [(board.device, len(board.rows)) for board in boards] == [("card", 2), ("other", 1)]


def test_ties_are_with_a_groups_first_entry_and_do_not_chain():
    runs = [record("a", 100), record("b", 100.02), record("c", 100.8), record("d", 101.6)]
    assert [place for place, *_ in standings(*runs)] == [1, 1, 1, 4]


def test_runs_that_scatter_widen_the_interval():
    runs = [record("steady", 100), *(record("noisy", score) for score in (98, 102, 110))]
    assert [place for place, *_ in standings(*runs)] == [1, 1]


def test_scatter_cannot_buy_a_tie_with_a_much_faster_entry():
    runs = [record("fast", 20), *(record("erratic", score) for score in (90, 100, 9000))]
    assert [place for place, *_ in standings(*runs)] == [1, 2]


def test_a_disturbed_run_is_set_aside_with_its_reason():
    (board,) = rank(
        [good := record(score_us=10), bad := record(score_us=30, disturbed="shared")], TASK_VERSIONS
    )
    assert ([row.score_us for row in board.rows], board.disturbed_runs) == ([10], 1)
    assert placing(bad, good).why_not == "the run was disturbed: shared"


def test_a_runner_that_is_slower_than_the_others_is_marked_even_if_it_came_first():
    slow = [record("a", 22, control_us=(94.0, 94.0)) for _ in range(2)]
    runs = [*slow, record("b", 14), record("c", 15, control_us=(61.5, 61.5))]
    (board,) = rank(runs, TASK_VERSIONS)
    assert [row.latest.submission for row in board.rows] == ["b", "c"]
    assert "took 94.0 µs, and 61.5 is usual" in placing(*runs).disturbed


def test_one_run_on_a_faster_machine_neither_wins_nor_empties_the_board():
    usual = [record(name, 20, control_us=(70.0, 70.0)) for name in "abc"]
    assert [name for _, name, _ in standings(*usual, record("lucky", 15))] == ["a", "b", "c"]
