"""A busy or slow machine is never the entry's fault."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from harness.common.locks import device_lock
from harness.device.base import Reading
from harness.device.cpu import CpuDevice, HostStopwatch
from harness.judge.steps import load
from harness.launch.error_text import reported_failure
from harness.model.device_kind import CUDA
from harness.model.verdict import Verdict
from harness.timing.control import Control, blame_machine, disturbance, take_control
from tests.support import RIGHT, assert_verdict, entry, rank, record

pytestmark = pytest.mark.usefixtures("strict_cpu")

QUIET = Control(60, 61, {})
SHARED = Control(60, 130, {"other_processes": 1})


def test_a_card_that_throttles_during_a_run_marks_it(cpu, monkeypatch):
    """Simulated: no test may change a real card's clocks."""
    control, repeats = HostStopwatch.control, [1]
    monkeypatch.setattr(HostStopwatch, "control", lambda self: [control(self) for _ in range(repeats[0])])
    monkeypatch.setattr(CpuDevice, "conditions", lambda *_: {"throttled_by": ["power cap"]})
    monkeypatch.setattr("harness.judge.steps.load", lambda *it: repeats.insert(0, 10) or load(*it))
    run = cpu.run(RIGHT)
    assert_verdict(run, "passed")
    assert "throttled by power cap" in run.disturbed
    (board,) = rank([run], cpu.competition.task_versions)
    assert [row.disturbed for row in board.rows] == [True]
    (board,) = rank([record(disturbed=run.disturbed)])  # on a GPU
    assert (board.rows, board.disturbed_runs) == ((), 1)


@pytest.mark.parametrize(("first", "expected"), [(Control(74, 75, {}), QUIET), (SHARED, SHARED)])
def test_a_slow_moment_is_waited_out_but_a_shared_device_is_not(monkeypatch, first, expected):
    readings = iter([first, first, QUIET])
    monkeypatch.setattr("harness.timing.control._measure", lambda *_: next(readings))
    assert take_control(SimpleNamespace(traits=CUDA), None, last=QUIET) == expected


@pytest.mark.parametrize(
    ("times_us", "last"),
    [
        ([6010, 60.2], Control(60, 60, {})),
        ([9000, 6010, 60.2], Control(60, 60, {})),
        ([6010] * 3 + [60.2] * 3, None),
    ],
    ids=["as before", "a slow moment", "the first"],
)
def test_the_control_is_repeated_only_until_it_agrees_with_the_last(times_us, last):
    readings = [Reading(time_us, 0, False) for time_us in times_us]
    stopwatch = SimpleNamespace(time=lambda *_: readings.pop(0))
    device = SimpleNamespace(traits=CUDA, conditions=lambda _: {})
    assert take_control(device, stopwatch, last) == Control(60.2, 60.1, {})
    assert not readings


def test_sharing_shows_without_any_history_and_an_idle_context_does_not():
    assert "2.17 times" in disturbance([SHARED, SHARED], "cuda")
    assert disturbance([SHARED], "cuda").startswith("before the run, another process was using the GPU (")
    busy = Control(60, 600, {})
    assert disturbance([QUIET, busy], "cpu").startswith("after the run, another process was using the CPU")
    assert "1 other context" in disturbance([QUIET, SHARED], "cuda")
    assert not disturbance([Control(60, 61, {"other_processes": 3})] * 2, "cuda")


CROWDED = Control(60, 61, {"others_memory_share": 0.9})
REFUSED = "CUDA out of memory. Tried to allocate {} GiB. GPU 0 has a total capacity of 79.18 GiB of which"


@pytest.mark.parametrize(
    ("verdict", "reason", "control", "expected"),
    [
        ("timeout", "slow", SHARED, "harness-error"),
        ("timeout", "slow", QUIET, "timeout"),
        ("wrong", "values", SHARED, "wrong"),
        ("crashed", "CUDA out of memory", CROWDED, "harness-error"),
        ("crashed", "CUDA out of memory", Control(60, 61, {"others_memory_share": 0.02}), "crashed"),
        ("crashed", REFUSED.format("8.00"), CROWDED, "harness-error"),
        ("crashed", REFUSED.format("262144.00"), CROWDED, "crashed"),
        ("crashed", "ZeroDivisionError", CROWDED, "crashed"),
    ],
)
def test_only_a_failure_that_the_machine_explains_is_excused(verdict, reason, control, expected):
    failure = reported_failure(Verdict(verdict), {"reason": reason})
    assert blame_machine(failure, [control, control], "cuda").verdict == expected


NEIGHBOUR = """
import select, sys, torch
held = [torch.zeros(1, device="cuda")]
print(flush=True)
sys.stdin.readline()
torch.cuda._sleep(1)
print(flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    torch.cuda._sleep(20_000_000)
    torch.cuda.synchronize()
sys.stdin.readline()
held.append(torch.empty(torch.cuda.mem_get_info()[0] - (6 << 30), dtype=torch.uint8, device="cuda"))
print(flush=True)
sys.stdin.readline()
"""


@pytest.mark.gpu
def test_a_real_neighbour_that_idles_then_works_then_takes_the_memory(gpu, tmp_path, monkeypatch):
    with (
        device_lock(gpu.judge.device.unit, print),  # keeps other tests away from the neighbour
        subprocess.Popen(
            [sys.executable, "-c", NEIGHBOUR], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as neighbour,
    ):
        monkeypatch.setenv("KERNELRANK_LOCKS", str(tmp_path))

        def next_phase():
            neighbour.stdin.write(b"\n")
            neighbour.stdin.flush()
            assert neighbour.stdout.readline()

        assert neighbour.stdout.readline()
        run = gpu.run(RIGHT, mode="test")
        assert (run.verdict, run.disturbed) == ("passed", "")

        next_phase()
        run = gpu.run(RIGHT)
        print(run.disturbed)
        assert_verdict(run, "passed")
        assert "other context" in run.disturbed

        next_phase()
        run = gpu.run(
            entry("return ref_kernel(data)", "torch.empty(8 << 30, dtype=torch.uint8, device='cuda')")
        )
        assert_verdict(run, "harness-error", "other processes hold")
