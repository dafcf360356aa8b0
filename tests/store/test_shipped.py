"""The board that is committed with the project."""

import pytest

from harness.ranking.boards import Boards
from harness.store.store import Store
from harness.timing.sampling import middle_mean
from harness.views.export import boards_csv
from tests.support import ROOT, TASKS, shipped_store


def test_it_is_whole_and_current_and_has_a_gpu_board_for_every_task(competition, tmp_path):
    store = shipped_store(tmp_path)
    assert not store.problems()
    boards = [
        board for board in Boards(store, competition.task_versions).all() if board.device_kind == "cuda"
    ]
    assert {board.task for board in boards if board.rows} == set(TASKS)
    assert all(store.source(row.sha256) for board in boards for row in board.rows)
    assert boards_csv(boards) == (ROOT / "tests" / "store" / "shipped.csv").read_bytes()


def test_its_times_follow_from_its_samples_less_the_events_and_a_launch(tmp_path):
    for run in shipped_store(tmp_path).index.runs():
        assert 0 < run.launch_us < run.event_pair_us
        for benchmark, kept in zip(run.benchmarks, Store(ROOT).attachments(run).samples, strict=True):
            samples = zip(kept["time_us"], kept["host_counted"], strict=True)
            sampled_us = middle_mean([time_us for time_us, is_late in samples if not is_late])
            assert benchmark.time_us == pytest.approx(sampled_us - run.event_pair_us, abs=0.01)
            assert benchmark.low_us <= benchmark.time_us <= benchmark.high_us
