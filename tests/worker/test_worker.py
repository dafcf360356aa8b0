"""What an entry finds around it, and what a record says of it."""

import random
import statistics

import pytest

from harness.device.base import Reading
from harness.launch.forkserver import ForkServer
from harness.timing import sampling
from tests.support import IN_ROUND, RIGHT, TASKS, Bench, assert_verdict, entry


@pytest.mark.parametrize("task", TASKS)
def test_task_reference_and_utils_mean_the_task_being_judged(cpu, task):
    shape = dict(cpu.competition.task(task).shapes["cpu"].tests[0])
    source = entry(
        f"""
        import typing, reference, utils
        from task import input_t, output_t
        assert len(typing.get_args(input_t)) == len(data)
        own = reference.generate_input(**{shape}, seed=1)
        assert reference.check_implementation(own, ref_kernel(own)) == (True, "")
        assert not utils.make_match_reference(ref_kernel)(own, None)[0]
        return ref_kernel(data)
        """
    )
    assert_verdict(cpu.run(source, task, mode="test"), "passed")


def test_an_entry_is_an_ordinary_module(cpu):
    top = """
    import dataclasses, inspect, io
    assert "an ordinary module" in open(__file__).read()
    sys.stdout = io.StringIO()
    if __name__ == "__main__":
        sys.exit(1)
    """
    body = "assert 'getsource' in inspect.getsource(custom_kernel)\nreturn ref_kernel(data)"
    assert_verdict(cpu.run(entry(body, top), mode="test"), "passed")


def test_calls_have_fresh_values_and_new_versions_and_no_shape_reuses_an_address(bench):
    body = f"""
    a = data[0]
    values = bytes(a.view(torch.uint8)[0, :64, 0].tolist())
    in_round = {IN_ROUND}  # a round's warm-up repeats one set of values
    assert (in_round or values not in seen) and (a.data_ptr(), a._version) not in seen
    seen.update([values, (a.data_ptr(), a._version)])
    assert shapes.setdefault(a.data_ptr(), a.shape) == a.shape
    return ref_kernel(data)
    """
    assert_verdict(bench.run(entry(body, "seen, shapes = set(), {}")), "passed")


def test_a_worker_inherits_no_secret(competition, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    top = "print(os.environ, sys.argv, [open(f'/proc/self/{f}').read() for f in ('environ', 'cmdline')])"
    with ForkServer() as server:
        bench = Bench(competition, "cpu", server)
        assert_verdict(
            bench.run(entry("return ref_kernel(data)", top), mode="test", seed=918273645), "passed"
        )
    log = bench.attachments.log
    assert "PATH" in log and "hunter2" not in log and "918273645" not in log


def test_the_score_follows_from_the_samples_that_are_kept(bench):
    run = bench.run(RIGHT)
    (benchmark,), (kept,) = run.benchmarks, bench.attachments.samples
    assert len(kept["time_us"]) == benchmark.samples >= 3
    times_us = [t for t, late in zip(kept["time_us"], kept["host_counted"], strict=True) if not late]
    assert benchmark.worker_us == pytest.approx(sampling.middle_mean(times_us) - run.event_pair_us, abs=0.01)
    assert run.score_us == (benchmark.worker_us if benchmark.clock == "worker" else benchmark.judge_us)
    assert benchmark.low_us <= benchmark.time_us <= benchmark.high_us


def test_sampling_stops_when_tight_slow_or_out_of_time():
    noisy = [10.0, 11.0, 12.0, 13.0] * 5
    assert not sampling.enough([10.0] * 19, 1, replay=False)
    assert [sampling.enough([10.0] * count, 9, replay=False) for count in (4, 5)] == [False, True]
    assert sampling.enough([10.0] * 20, 0, replay=False)
    assert not sampling.enough(noisy, 0, replay=False)
    assert sampling.enough(noisy, 9, replay=False)
    assert not sampling.enough(noisy, 9, replay=True)
    assert sampling.enough([200_000.0] * 5, 0, replay=False)


@pytest.mark.parametrize(
    ("times_us", "elapsed_s", "enough"),
    [
        ([1000, 1002, 1004], 0.5, True),
        ([1000, 1002, 1004], 0.05, False),
        ([1000, 1002], 60, False),
        ([1000, 1002, 1010], 60, False),
        ([900, 1000, 1001, 1100], 0.5, False),
        ([900, 1000, 1001, 1002, 1100], 0.5, True),
        ([50, 50, 50], 0.5, False),
    ],
)
def test_three_long_calls_that_agree_are_enough_after_a_while(times_us, elapsed_s, enough):
    assert sampling.enough(times_us, elapsed_s, replay=False) is enough
    assert not sampling.enough(times_us, elapsed_s, replay=True)


@pytest.mark.parametrize("count", [3, 5, 9])
def test_the_interval_of_a_few_samples_still_covers(count):
    draw = random.Random(0)
    runs = [[draw.gauss(1000, 2) for _ in range(count)] for _ in range(500)]
    assert statistics.fmean(sampling.interval(run)[1] >= 1000 for run in runs) > 0.93


def test_a_time_ignores_outliers_and_a_host_that_stutters():
    readings = [Reading(time_us, 5, False) for time_us in (2, 10, 11, 11, 12, 14, 15, 900)]
    samples = sampling.Samples(readings + [Reading(500, 500, True)] * 7, 1, 5)
    assert (samples.time_us, samples.host_counted) == (11, False)


@pytest.mark.parametrize("count", [20, 80])
def test_calls_of_two_kinds_give_a_steadier_time_than_their_median_and_an_interval_that_covers(count):
    draw = random.Random(0)
    runs = [[draw.gauss(draw.choice([48, 50]), 0.2) for _ in range(count)] for _ in range(500)]
    assert statistics.stdev(map(sampling.middle_mean, runs)) < 0.7 * statistics.stdev(
        map(statistics.median, runs)
    )
    assert statistics.fmean(low <= 49 <= high for low, high in map(sampling.interval, runs)) > 0.93
