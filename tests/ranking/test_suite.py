import pytest

from harness.model.verdict import Verdict
from harness.ranking.suite import Problem, Sample, Suite
from harness.views.page.suite import curve_of, render_suite
from harness.views.suite import suite_json
from tests.support import record

MISSING = Sample(None, exists=False)
WRONG = Sample(record(verdict=Verdict.WRONG, reason="<script>alert(1)</script>"))
OURS = Sample(record(verdict=Verdict.HARNESS_ERROR))


def right(speedup, **fields):
    original = {"original_verdict": Verdict.PASSED, "original_speedup": speedup}
    return Sample(record(speedup=speedup, reference_us=speedup and 10 * speedup, **original | fields))


def suite(*problems):
    return Suite("<b>", "card", "cuda", "eager", [Problem(f"{n}_p", n, it) for n, it in enumerate(problems)])


def test_fast_p_is_of_sample_0_and_strictly_over_p():
    found = suite_json(suite([right(4), WRONG], [right(1), WRONG], [WRONG, right(9)], [MISSING, MISSING]))
    assert found["fast_p"] == {"0": 0.5, "0.5": 0.5, "0.8": 0.5, "1": 0.25, "1.5": 0.25, "2": 0.25}
    assert found["mean_speedup"] == pytest.approx(2)
    assert found["pass_at_k"] == {1: 0.375, 2: 0.75}
    assert found["failures"] == {"wrong": 3, "missing": 2}


def test_pass_at_k_is_the_unbiased_estimate():
    assert Problem("p", 1, [right(1)] * 2 + [WRONG] * 8).pass_at(5) == pytest.approx(1 - 56 / 252)


def test_a_harness_error_lowers_no_figure():
    found = suite_json(suite([right(3), OURS], [OURS, Sample(None)]))
    assert {*found["fast_p"].values(), *found["pass_at_k"].values()} == {1}
    assert (found["problems"], found["counted"], found["not_judged"], found["failures"]) == (2, 1, 3, {})


def test_what_a_problem_lacks_is_left_out_and_what_an_entry_lacks_is_a_failure():
    problems = Sample(record(verdict=Verdict.UNSUPPORTED, cause="unsupported-task"))
    entrys = Sample(record(verdict=Verdict.UNSUPPORTED, cause="missing-package"))
    found = suite_json(suite([right(3), right(3)], [problems, MISSING], [entrys, entrys]))
    assert found["fast_p"]["0"] == 0.5 and found["pass_at_k"] == {1: 0.5, 2: 0.5}
    assert (found["not_judged"], found["failures"]) == (2, {"unsupported": 2})


def test_a_reference_with_no_time_is_not_held_against_the_model():
    found = suite([right(3)], [right(None)], [WRONG])
    assert (found.fast(0), found.fast(1), found.is_complete) == (2 / 3, 0.5, False)


def test_a_problem_that_cannot_tell_right_from_wrong_is_named_and_left_out():
    weak = right(1526, warnings=("weak task: an entry that returns zeros passes",))
    whole = suite([weak], [right(2)], [WRONG])
    found = suite_json(whole)
    assert (found["counted"], found["fast_p"]["0"], found["mean_speedup"]) == (2, 0.5, pytest.approx(2))
    assert found["original"]["fast_p"]["0"] == 2 / 3
    assert "returns zeros passes" in render_suite(whole)


def test_a_sample_with_no_kernel_of_its_own_counts_only_as_kernelbench_counts():
    found = suite([right(1.01, own_share=0)], [right(3, own_share=0.2)])
    assert (found.fast(0), found.fast(1), found.mean_speedup) == (0.5, 0.5, pytest.approx(3))
    assert (found.original.fast(0), found.original.fast(1)) == (1, 1)


def test_a_sample_is_faster_only_beyond_the_noise():
    found = suite([right(1.01, speedup_noise=0.02)], [right(1.03, speedup_noise=0.02)])
    assert (found.fast(0.8), found.fast(1), found.original.fast(1)) == (1, 0.5, 1)


def test_each_way_of_counting_has_its_own_verdicts():
    shortcut = right(None, verdict=Verdict.WRONG, original_speedup=12)
    exact = right(2, original_verdict=Verdict.WRONG, original_speedup=None)
    found = suite([shortcut], [exact])
    assert (found.speedups, found.original.speedups) == ([2], [12])


def test_peak_memory_is_a_geometric_mean_against_the_references():
    samples = [right(1, peak_memory_bytes=it, reference_peak_memory_bytes=100) for it in (100, 25)]
    assert suite(*zip(samples)).mean_memory_ratio == pytest.approx(0.5)


def test_with_nothing_judged_there_is_still_a_page():
    assert {*suite_json(suite([OURS]))["fast_p"].values()} == {None}
    assert "Left out, as no fault" in render_suite(suite([OURS]))


def test_the_curve_steps_down_at_each_speedup():
    curve = curve_of(suite([right(0.5)], [right(1.5)], [MISSING], [WRONG]))
    corners = [*dict.fromkeys((point.x, point.y) for point in curve.corners)]
    assert corners == [(0, 50), (25, 50), (25, 75), (75, 75), (75, 100), (100, 100)]


def test_markup_stays_text_in_the_page():
    page = render_suite(suite([WRONG], [right(2)]))
    assert "<script>" not in page and "&lt;script&gt;" in page and "<bdi>&lt;b&gt;</bdi>" in page
