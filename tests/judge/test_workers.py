"""When a run starts its workers, and what it spares an entry that cannot be imported."""

import threading
import weakref

import pytest
import torch

from harness.common.errors import NeedsWholeDevice
from harness.common.locks import device_lock
from harness.judge import judge
from harness.judge.workers import Workers
from tests.support import RIGHT, assert_verdict, cpu_only


@pytest.fixture
def validated(monkeypatch):
    """The tasks that runs went on to validate."""
    tasks = []
    validate = judge.validate_for_run
    monkeypatch.setattr(
        judge, "validate_for_run", lambda *it: tasks.append(it[0].submission.task) or validate(*it)
    )
    return tasks


@pytest.mark.parametrize(
    ("source", "hint", "phrase"),
    [
        ("def custom_kernel(data:", False, "SyntaxError"),
        ("raise RuntimeError('no')", True, "RuntimeError: no"),
    ],
)
def test_an_entry_that_cannot_be_imported_is_refused_before_its_task_is_validated(
    bench, validated, source, hint, phrase
):
    run = bench.run(source, import_has_failed=hint)
    assert_verdict(run, "build-error", phrase)
    assert run.sandbox is not None
    assert not validated


def test_an_import_that_failed_only_with_no_gpu_costs_the_entry_nothing(bench):
    source = f"import os\nassert not os.path.exists('left')\nopen('left', 'w')\nprint('imported')\n{RIGHT}"
    run = bench.run(source, import_has_failed=True)
    assert_verdict(run, "passed")
    assert run.score_us
    assert bench.attachments.log.count("imported") == 1


@pytest.mark.parametrize("host_is_busy", [False, True])
def test_only_a_run_of_a_busy_batch_starts_its_worker_while_another_has_the_device(
    bench, monkeypatch, host_is_busy
):
    waits = threading.Event()
    has_left = threading.Event()
    started_early = []
    start_next = Workers.start_next
    monkeypatch.setattr(
        Workers, "start_next", lambda *it: started_early.append(not has_left.is_set()) or start_next(*it)
    )

    def other_run():
        with device_lock(bench.judge.device.unit, print):
            holds.set()
            waits.wait(60)
            has_left.set()

    def progress(step):
        if step.startswith("waiting"):
            waits.set()
        assert has_left.is_set() or step.startswith("waiting"), step

    holds = threading.Event()
    threading.Thread(target=other_run).start()
    assert holds.wait(60)
    options = judge.Options(mode="test", host_is_busy=host_is_busy)
    run, _ = bench.judge.judge(bench.submission(RIGHT), options, progress)
    assert_verdict(run, "passed")
    assert started_early[0] is host_is_busy


@cpu_only
def test_what_a_failed_validation_held_is_given_back(bench, monkeypatch):
    held = []
    was_freed = []

    def validate(*_):
        tensor = torch.ones(4)
        held.append(weakref.ref(tensor))
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(judge, "validate_for_run", validate)
    monkeypatch.setattr(bench.judge.device, "release_cache", lambda: was_freed.append(held[0]() is None))
    with pytest.raises(NeedsWholeDevice):
        bench.run(RIGHT, host_is_busy=True)
    assert was_freed == [True]
