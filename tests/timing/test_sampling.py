"""How many samples a shape gets, and what they come to."""

import itertools
import random
import statistics

import pytest

from harness.device.base import Reading
from harness.timing import sampling

HOST_US = 2500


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
    samples = sampling.Samples(readings + [Reading(500, 500, True)] * 7, 1, 5, True)
    assert (samples.time_us, samples.host_counted) == (11, False)


@pytest.mark.parametrize("count", [20, 80])
def test_calls_of_two_kinds_give_a_steadier_time_than_their_median_and_an_interval_that_covers(count):
    draw = random.Random(0)
    runs = [[draw.gauss(draw.choice([48, 50]), 0.2) for _ in range(count)] for _ in range(500)]
    assert statistics.stdev(map(sampling.middle_mean, runs)) < 0.7 * statistics.stdev(
        map(statistics.median, runs)
    )
    assert statistics.fmean(low <= 49 <= high for low, high in map(sampling.interval, runs)) > 0.93


@pytest.fixture
def long_wait(monkeypatch):
    """Every call takes so long to check that three steady samples are enough."""
    monkeypatch.setattr("harness.timing.sampling._STEADY_WAIT_S", -1)


def sampled(hosts_us, replay=False, time_us=2500):
    """The samples of a steady kernel whose calls take these times to queue, and the delays that they got."""
    hosts_us = iter(hosts_us)
    delays_us = []

    def call(delay_us):
        delays_us.append(delay_us)
        host_us = next(hosts_us)
        return Reading(time_us, host_us, host_counted=host_us > delay_us)

    return sampling.take_samples(call, 0, HOST_US, replay, sampling.MAX_SAMPLES), delays_us


@pytest.mark.parametrize("first_us", list(itertools.product([HOST_US, 7000], repeat=3)), ids=str)
@pytest.mark.parametrize("later_us", [HOST_US, 7000])
def test_a_host_that_stalls_never_counts(long_wait, first_us, later_us):
    samples, delays_us = sampled(itertools.chain(first_us, itertools.repeat(later_us)))
    assert not samples.host_counted and len(delays_us) <= 5


def test_calls_that_are_on_time_never_get_a_longer_delay(long_wait):
    assert sampled(itertools.repeat(HOST_US))[1] == [sampling.delay_us(HOST_US)] * 3


def test_an_entry_that_synchronises_gets_the_longest_delay_only_once():
    samples, delays_us = sampled(itertools.repeat(float("inf")))
    assert samples.host_counted and len(delays_us) == sampling.MIN_SAMPLES
    assert [delay_us for delay_us in delays_us if delay_us != sampling.delay_us(HOST_US)] == [20_000]


def test_a_slow_host_does_not_count_in_a_replay_either():
    samples, delays_us = sampled(itertools.repeat(7000), replay=True, time_us=30)
    assert not samples.host_counted and len(delays_us) == sampling.MAX_SAMPLES


def test_a_quiet_replay_makes_every_call_that_a_stalled_run_did(monkeypatch):
    monkeypatch.setattr("harness.timing.sampling._STEADY_WAIT_S", 3600)
    monkeypatch.setattr("harness.timing.sampling._LONG_WAIT_S", 3600)
    stalls_us = [HOST_US, HOST_US, 7000, HOST_US, 7000, 7000, HOST_US]
    run_delays_us = sampled(stalls_us, time_us=90_000)[1]
    replay_delays_us = sampled(itertools.repeat(HOST_US), replay=True, time_us=90_000)[1]
    assert len(run_delays_us) == len(replay_delays_us) == 7
