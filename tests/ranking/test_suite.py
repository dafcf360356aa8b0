import pytest

from harness.model.verdict import Verdict
from harness.ranking.suite import Problem, Sample, Suite
from harness.views.page.suite import curve_of, render_suite
from harness.views.suite import suite_json
from tests.support import record

MISSING = Sample(None, exists=False)
WRONG = Sample(record(verdict=Verdict.WRONG, reason="<script>alert(1)</script>"))
OURS = Sample(record(verdict=Verdict.HARNESS_ERROR))


def right(speedup):
    return Sample(record(speedup=speedup, reference_us=speedup and 10 * speedup))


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
    problems, entrys = (Sample(record(verdict=Verdict.UNSUPPORTED, sandbox=it)) for it in (None, ()))
    found = suite_json(suite([right(3), right(3)], [problems, MISSING], [entrys, entrys]))
    assert found["fast_p"]["0"] == 0.5 and found["pass_at_k"] == {1: 0.5, 2: 0.5}
    assert (found["not_judged"], found["failures"]) == (2, {"unsupported": 2})


def test_a_reference_with_no_time_is_not_held_against_the_model():
    found = suite([right(3)], [right(None)], [WRONG])
    assert (found.fast(0), found.fast(1), found.is_complete) == (2 / 3, 0.5, False)


def test_with_nothing_judged_there_is_still_a_page():
    assert {*suite_json(suite([OURS]))["fast_p"].values()} == {None}
    assert "Left out of every figure" in render_suite(suite([OURS]))


def test_the_curve_steps_down_at_each_speedup():
    curve = curve_of(suite([right(0.5)], [right(1.5)], [MISSING], [WRONG]))
    corners = [*dict.fromkeys((point.x, point.y) for point in curve.corners)]
    assert corners == [(0, 50), (25, 50), (25, 75), (75, 75), (75, 100), (100, 100)]


def test_markup_stays_text_in_the_page():
    page = render_suite(suite([WRONG], [right(2)]))
    assert "<script>" not in page and "&lt;script&gt;" in page and "<bdi>&lt;b&gt;</bdi>" in page
