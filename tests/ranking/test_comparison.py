import random

import pytest

from harness.ranking.comparison import (
    CANNOT_TELL,
    FASTER,
    MOST_ROUNDS,
    SLOWER,
    differences,
    has_enough_rounds,
)
from tests.support import record


def simulated(ratio, noise, generator):
    a, b = [], []
    while not has_enough_rounds(a, b):
        a.append(record(score_us=generator.lognormvariate(3, noise)))
        b.append(record(score_us=ratio * generator.lognormvariate(3, noise)))
    assert len(a) <= MOST_ROUNDS
    return differences(a, b)[-1]


@pytest.mark.parametrize("noise", [0, 0.003, 0.01, 0.1])
def test_intervals_hold_the_truth_however_the_rounds_end(noise):
    generator = random.Random(1)
    assert sum(simulated(1, noise, generator).answer == CANNOT_TELL for _ in range(200)) >= 194


@pytest.mark.parametrize(("ratio", "answer"), [(1.03, SLOWER), (0.97, FASTER)])
def test_three_percent_is_found_at_a_gpus_noise(ratio, answer):
    generator = random.Random(2)
    assert {simulated(ratio, 0.003, generator).answer for _ in range(100)} == {answer}
