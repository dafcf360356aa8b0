import pytest

from harness.common.errors import UsageError
from harness.model.verdict import Verdict
from harness.ranking.boards import Boards
from harness.ranking.standing import standings
from harness.store.history import find
from harness.store.withdrawal import Withdrawal, in_force
from tests.support import TASK_VERSIONS, record, store_of

RUNS = [
    record("mine", 12.0, "v1", id="20260101T000000-0123abcd"),
    record("mine", 10.0, "v2"),
    record("mine", 14.0, "v1"),
    record("mine", 9.0, "v3"),
    record("mine", 9.0, "v3", verdict=Verdict.WRONG, mode="test"),
    record("twin", author="ada"),
    record("twin", author="bo"),
    record("a@1"),
    record("mine", author="ada"),
]


@pytest.mark.parametrize(
    ("reference", "index"),
    [
        ("20260101T000000-0123abcd", 0),
        ("0123abcd", 0),
        ("mine", 4),
        ("submissions/task/mine.py", 4),
        ("mine@1", 2),
        ("task/mine@2", 1),
        ("ada/twin", 5),
        ("submissions/task/bo/twin.py", 6),
        ("a@1", 7),
        ("a@1@1", 7),
    ],
)
def test_a_run_is_found_by_what_people_call_it(reference, index):
    assert find(store_of(RUNS).index, reference, None, None).run == RUNS[index]


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("twin", "task/ada/twin, task/bo/twin"),
        ("mine@4", "latest is mine@3"),
        ("min", "mean mine"),
        ("cy/mine", "no run"),
        ("other/ada/twin", "no run"),
        ("mine.v2", "no run"),
    ],
)
def test_a_reference_that_fits_none_or_several_says_so(reference, cause):
    with pytest.raises(UsageError, match=cause):
        find(store_of(RUNS).index, reference, None, None)


def test_withdrawing_a_version_brings_back_the_one_before():
    off, on = (Withdrawal(*RUNS[1].version, state, at) for state, at in ((True, "1"), (False, "2")))
    assert not in_force([off, on])
    versions = find(store_of(RUNS).index, "mine", None, None).versions
    for withdrawn, shown in ((in_force([]), 2), (in_force([off]), 1)):
        boards = Boards(store_of(RUNS[:2] + RUNS[3:5], withdrawn), TASK_VERSIONS)
        history = [*standings(versions, boards)]
        assert [standing.version for standing in history if standing.rank] == [shown]
        assert [milestone.score_us for milestone in boards.all()[0].milestones] == [12.0, 10.0][:shown]
    assert [(s.verdict, s.score_us, s.withdrawn) for s in history] == [
        ("passed", 13.0, False),
        ("passed", 10.0, True),
        ("wrong", 9.0, False),
    ]
