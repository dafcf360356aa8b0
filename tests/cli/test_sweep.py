"""`sweep`: with the real judge, and with a stand-in whose times are known."""

import dataclasses
import json
import re
import time

import pytest

from benchmarks.stand_in import StandIn
from harness.cli.main import main
from harness.model.verdict import Verdict
from harness.service.service import Service
from harness.service.sweep import Sweeper
from tests.problems import task_code, write_task
from tests.server.site import StandInService, local, running_site
from tests.support import CUDA_ENTRY, entry, in_folder, json_lines

ENTRY = "# passed 1\nA = 1\nB = 1\n"


@pytest.mark.alone
@pytest.mark.slow
def test_each_way_of_failing_gets_a_row_and_stops_nothing(tmp_path):
    write_task(tmp_path, task_code("rand(n)", "data + 1"))
    body = """
    while KIND == "hangs":
        pass
    time.sleep(0.004 if KIND == "slow" else 0)
    return data + (KIND != "wrong")
    """
    source = entry(body, 'KIND = "slow"\nassert KIND != "broken", "it cannot be built"')
    (tmp_path / "mine.py").write_text(source)
    flags = ["--set", "KIND=hangs,broken,wrong,slow,quick", "NONE=1,2", "--timeout=3", "--device=cpu"]
    done = in_folder(tmp_path, "sweep", "mine.py", *flags, "--json", "--write=best.py", "--page=page.html")
    *variants, last = json_lines(done)
    assert {it["setting"]["KIND"]: it["verdict"] for it in variants} == {
        "quick": "passed",
        "slow": "passed",
        "hangs": "timeout",
        "broken": "build-error",
        "wrong": "wrong",
    }
    assert (done.returncode, last["best"], last["missing"]) == (0, {"KIND": "quick"}, ["NONE"])
    assert (tmp_path / "best.py").read_text() == source.replace('KIND = "slow"', "KIND = 'quick'")
    page = (tmp_path / "page.html").read_text()
    assert "it cannot be built" in page and "no top-level constant" in page and "<svg" in page
    assert (tmp_path / "mine.py").read_text() == source and not (tmp_path / "results/runs.jsonl").read_text()


class Bench:
    """A stand-in judge whose times at three shapes are `times(a, b, how often it was judged before)`."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.judged = []
        self.options = []
        self.times = lambda a, b, earlier: [10.0 * a + b] * 3
        (folder / "mine.py").write_text(ENTRY)
        believe = StandIn.call

        def call(judge, method, arguments, *rest):
            self.options.append(arguments[1])
            return self.judge(*believe(judge, method, arguments, *rest))

        monkeypatch.setattr(StandIn, "call", call)

    def judge(self, run, kept):
        setting = tuple(map(int, re.findall(r"= (\d+)", kept.source)))
        times_us = self.times(*setting, self.judged.count(setting))
        self.judged.append(setting)
        if times_us is None:
            return dataclasses.replace(run, verdict=Verdict.WRONG, reason="off", score_us=None), kept
        benchmarks = [
            dataclasses.replace(it, time_us=us) for it, us in zip(run.benchmarks, times_us, strict=True)
        ]
        score_us = (times_us[0] * times_us[1] * times_us[2]) ** (1 / 3)
        return dataclasses.replace(run, benchmarks=tuple(benchmarks), score_us=score_us), kept

    def fail(self, verdict, is_due):
        """From now on, give this verdict wherever `is_due(run, source)`."""
        timed = self.judge

        def judge(run, kept):
            if is_due(run, kept.source):
                return dataclasses.replace(run, verdict=verdict, score_us=None), kept
            return timed(run, kept)

        self.judge = judge

    def sweep(self, *flags):
        code, printed = local(self.folder, "sweep", self.folder / "mine.py", "--json", *flags)
        lines = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
        return lines[-1] if lines else (code, printed)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(Service.executor, "func", StandInService.executor.func)
    for name in ("device_count", "given_model", "given_kind"):
        monkeypatch.setattr(Service, name, getattr(StandInService, name), raising=False)
    monkeypatch.setattr(Service, "after_judging", staticmethod(lambda run: None), raising=False)
    return Bench(tmp_path, monkeypatch)


def test_luck_and_a_fast_variant_that_is_sometimes_wrong_pick_nothing_and_losers_are_dropped(bench):
    def times(a, b, earlier):
        if a == 1:
            return None if earlier else [5.0] * 3
        is_lucky = a == 2 and not earlier
        return [9.8 if is_lucky else {2: 10.2, 3: 10.0, 4: 20.0}[a]] * 3

    bench.times = times
    assert bench.sweep("--set", "A=1,2,3,4")["best"] == {"A": 3}
    assert bench.judged.count((4, 1)) == 1 and bench.judged.count((3, 1)) > 2


def test_each_round_halves_a_close_field(bench):
    bench.times = lambda a, b, earlier: [10 + a / 1000] * 3
    assert bench.sweep("--set", "A=6,5,4,3,2,1")["best"] == {"A": 1}
    assert [bench.judged.count((a, 1)) for a in range(1, 7)] == [4, 3, 2, 2, 1, 1]


def test_a_best_whose_rough_time_was_unlucky_is_found_when_the_leaders_fall_back(bench):
    def times(a, b, earlier):
        if a == 6:
            return [10.0 if earlier else 10.1] * 3
        return [10.5 if earlier else 9.9] * 3

    bench.times = times
    assert bench.sweep("--set", "A=1,2,3,4,5,6")["best"] == {"A": 6}


def test_only_first_runs_are_rough_and_they_have_every_check(bench):
    bench.times = lambda a, b, earlier: [10.0 * a + (0 if earlier else 1)] * 3
    assert bench.sweep("--set", "A=1,2,3")["score_us"] == 10
    first, later = bench.options[:3], bench.options[3:]
    assert all(options.few_samples and not options.skip_tests for options in first)
    assert later and not any(options.few_samples for options in later)


def test_the_best_at_each_shape_its_gain_and_what_matters(bench):
    bench.times = lambda a, b, _: [
        time_us * (1 + b / 100) for time_us in {1: [10, 10, 80], 2: [15, 15, 10]}[a]
    ]
    last = bench.sweep("--set=A=1,2", "--set=B=0,1")
    assert last["best"] == {"A": 2, "B": 0} and [it["best"]["A"] for it in last["shapes"]] == [1, 1, 2]
    assert last["gain_by_shape"] == pytest.approx(1 - (1000 / 2250) ** (1 / 3), abs=1e-4)
    assert last["effects"] == pytest.approx({"A": (8000 / 2250) ** (1 / 3) - 1, "B": 0.01}, abs=1e-4)
    printed = local(bench.folder, "sweep", bench.folder / "mine.py", "--set", "A=1,2", "B=0,1")[1]
    assert (
        "Best: A=2 B=0" in printed
        and "as written" in printed
        and "Choosing by shape would save 23.7%" in printed
    )


def test_a_sweep_that_was_stopped_goes_on_and_one_that_ended_starts_afresh(bench, monkeypatch):
    def stop(variant, done, total):
        if done == 3:
            raise KeyboardInterrupt

    run = Sweeper.run
    with monkeypatch.context() as patch:
        patch.setattr(Sweeper, "run", lambda self, budget_s, progress: run(self, budget_s, stop))
        code, printed = bench.sweep("--set", "A=1,2,3,4,5")
    assert code == 130 and "the same command goes on" in printed
    assert bench.sweep("--set", "A=6")["judged"] == 1
    assert bench.sweep("--set", "A=1,2,3,4,5")["judged"] == 5 and bench.judged.count((2, 1)) == 1
    bench.sweep("--set", "A=1,2,3,4,5")
    assert bench.judged.count((2, 1)) == 2


def test_a_large_space_is_sampled_within_its_budget(bench):
    values = ",".join(map(str, range(1, 201)))
    assert "give --budget" in bench.sweep("--set", f"A={values}", f"B={values}")[1]
    last = bench.sweep("--set", f"A={values}", f"B={values}", "--budget=0.5")
    assert 0 < last["judged"] < 1000 and last["space"] == 40_000 and bench.judged[0] == (1, 1)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--set", "A=1", "A=2"], "twice"),
        (["--set=A=1", "--write=/"], "there already"),
        (["--set=A=1", "--page=x.py"], ".html"),
    ],
)
def test_a_wrong_call_judges_nothing(bench, flags, phrase):
    code, printed = bench.sweep(*flags)
    assert (code, phrase in printed, bench.judged) == (2, True, [])


@pytest.mark.parametrize("given", ["A", "A=", "1A=2", "A=1;import os"])
def test_a_value_is_a_number_or_a_word(given, capsys):
    with pytest.raises(SystemExit):
        main(["sweep", "x", "--set", given])
    assert "TILE=32,64" in capsys.readouterr().err


def test_through_a_server_no_variant_is_on_its_board_or_in_its_records(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch)
    with running_site(tmp_path / "served") as site:
        last = bench.sweep("--set", "A=3,2,4", f"--server={site.url}", f"--token={site.tokens['ann']}")
        assert (last["best"], last["confirmed"]) == ({"A": 2}, True)
        assert bench.options[0].few_samples
        assert site.records() == [] == site.get("ann", "/api/entries").json()


@pytest.mark.gpu
def test_a_cuda_entrys_constants(tmp_path):
    done = in_folder(tmp_path, "sweep", CUDA_ENTRY, "--set", "ROWS=1,2", "WARPS=4,nothing", "--json")
    *variants, last = json_lines(done)
    assert [it["verdict"] for it in variants] == ["passed"] * 2 + ["build-error"] * 2
    assert last["best"]["WARPS"] == 4


@pytest.mark.gpu
@pytest.mark.slow
def test_each_way_of_failing_on_a_gpu_gets_a_row_and_stops_nothing(tmp_path):
    source = CUDA_ENTRY.read_text().replace("WARPS = 4;", "WARPS = 4, STRIDE = 32;")
    (tmp_path / "mine.py").write_text(source.replace("step += 32", "step += STRIDE, __nanosleep(0)"))
    flags = ["--set", "STRIDE=0,nothing,64,32", "NONE=1", "--timeout=5", "--json"]
    *variants, last = json_lines(in_folder(tmp_path, "sweep", "mine.py", *flags))
    verdicts = {it["setting"]["STRIDE"]: it["verdict"] for it in variants}
    assert verdicts == {0: "timeout", "nothing": "build-error", 64: "wrong", 32: "passed"}
    assert (last["best"], last["missing"]) == ({"STRIDE": 32}, ["NONE"])


@pytest.mark.gpu
def test_a_rough_run_has_eight_samples_and_nearly_the_same_time(gpu):
    rough, full = (
        gpu.run_around_kernel("return kernel(data)", mode="benchmark", few_samples=few)
        for few in (True, False)
    )
    assert rough.benchmarks[0].samples == 8 < full.benchmarks[0].samples
    assert rough.score_us == pytest.approx(full.score_us, rel=0.1)


def test_past_its_budget_a_lucky_leader_still_gives_way(bench, monkeypatch):
    monkeypatch.setattr("harness.service.sweep._SHARE_FOR_FIRST_RUNS", 1e12)
    bench.times = lambda a, b, earlier: [{1: 20.0 if earlier else 10.0, 2: 12.0, 3: 13.0}[a]] * 3
    assert bench.sweep("--set", "A=1,2,3", "--budget=0.001")["best"] == {"A": 2}


@pytest.mark.parametrize("lucky", [{1}, {1, 2, 3}])
def test_a_lead_that_changes_in_the_last_round_is_followed_up(bench, lucky):
    def times(a, b, earlier):
        if a not in lucky:
            return [12.0 if a == 4 else 100.0] * 3
        lucky_runs = 2 if len(lucky) == 1 else 1
        return [3.0 * a if earlier < lucky_runs else 30.0] * 3

    bench.times = times
    last = bench.sweep("--set", "A=1,2,3,4")
    assert (last["best"], last["score_us"], last["confirmed"]) == ({"A": 4}, 12, True)


@pytest.mark.parametrize("verdict", [Verdict.WRONG, Verdict.CRASHED, Verdict.TIMEOUT])
def test_a_variant_that_fails_only_at_a_hidden_shape_does_not_win(bench, verdict):
    bench.fail(verdict, lambda run, source: run.mode == "leaderboard" and "A = 1" in source)
    assert bench.sweep("--set", "A=1,2,3")["best"] == {"A": 2}


def test_a_best_that_could_not_be_judged_as_for_a_rank_is_not_confirmed_or_written(bench):
    bench.fail(Verdict.HARNESS_ERROR, lambda run, source: run.mode == "leaderboard")
    flags = ["--set=A=1,2", f"--write={bench.folder}/best.py", f"--page={bench.folder}/page.html"]
    code, printed = local(bench.folder, "sweep", bench.folder / "mine.py", *flags)
    assert (code, "Best so far: A=1" in printed, (bench.folder / "best.py").exists()) == (3, True, False)
    assert "not confirmed" in (bench.folder / "page.html").read_text()
    del bench.judge
    assert bench.sweep(*flags)["confirmed"] and bench.judged.count((2, 1)) == 1
    assert (bench.folder / "best.py").read_text() == ENTRY


def test_a_harness_error_in_a_later_run_does_not_cost_a_leader_its_place(bench):
    bench.fail(Verdict.HARNESS_ERROR, lambda run, source: run.mode != "leaderboard" and len(bench.judged) > 1)
    assert bench.sweep("--set", "A=1,2")["best"] == {"A": 1}


def test_a_best_with_only_a_rough_time_is_not_confirmed(bench):
    bench.fail(Verdict.HARNESS_ERROR, lambda run, source: run.mode != "leaderboard" and len(bench.judged) > 1)
    assert bench.sweep("--set", "A=1,2")["confirmed"] is False


def test_a_sweep_that_a_limit_keeps_cutting_short_gets_to_its_end(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch)
    bench.times = lambda a, b, earlier: [10 + a / 1000] * 3
    confirmed = []
    with running_site(tmp_path / "served") as site:
        flags = ["--set=A=1,2,3", f"--server={site.url}", f"--token={site.tokens['ann']}"]
        for most in (4, 7, 10):
            site.organise("rules", most_an_hour=most)
            confirmed.append(bench.sweep(*flags)["confirmed"])
    assert confirmed == [False, False, True] and len(bench.judged) == 9


@pytest.mark.parametrize(("ranking_by", "gain"), [("mean", 10 / 40), ("last", 0)])
def test_the_gain_by_shape_is_in_the_tasks_own_score(bench, monkeypatch, ranking_by, gain):
    make = Sweeper.__init__

    def with_ranking(sweeper, backend, submission, *rest):
        task = dataclasses.replace(submission.task, ranking_by=ranking_by)
        make(sweeper, backend, dataclasses.replace(submission, task=task), *rest)

    monkeypatch.setattr(Sweeper, "__init__", with_ranking)
    bench.times = lambda a, b, _: {1: [10, 10, 80], 2: [15, 15, 10]}[a]
    assert bench.sweep("--set=A=1,2")["gain_by_shape"] == gain


def test_the_written_winner_keeps_a_task_that_its_folder_gave(bench):
    file = bench.folder / "nvfp4_gemm" / "mine.py"
    file.parent.mkdir()
    file.write_text(ENTRY)
    assert local(bench.folder, "sweep", file, "--set=A=1", f"--write={bench.folder}/best.py")[0] == 0
    assert (bench.folder / "best.py").read_text() == f"#!POPCORN leaderboard nvfp4_gemm\n{ENTRY}"


def test_json_has_each_value_as_the_entry_got_it(bench):
    (bench.folder / "mine.py").write_text(f'{ENTRY}TEXT = "x"\nLIMIT = float("1")\n')
    bench.judge = lambda run, kept: (run, kept)
    flags = ["--json", "--set=TEXT=90,None,false", "--set=LIMIT=inf"]
    printed = local(bench.folder, "sweep", bench.folder / "mine.py", *flags)[1]
    settings = [json.loads(line)["setting"] for line in printed.splitlines() if line.startswith('{"setting')]
    assert {it["TEXT"] for it in settings} == {"90", None, False}
    assert {it["LIMIT"] for it in settings} == {"inf"}


def test_two_names_with_one_value_are_refused(bench):
    (bench.folder / "mine.py").write_text("# passed 1\nA = B = 64\n")
    assert "A cannot be swept: line 2 sets it" in bench.sweep("--set", "A=1,2")[1]


def test_a_servers_hourly_limit_loses_no_result_and_a_budget_leaves_nothing_waiting(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch)
    with running_site(tmp_path / "served") as site:
        site.organise("rules", most_an_hour=3)
        last = bench.sweep("--set", "A=3,2,4", f"--server={site.url}", f"--token={site.tokens['ann']}")
        assert (last["best"], last["confirmed"]) == ({"A": 2}, False)
        site.organise("rules", most_an_hour=100)
        site.service.after_judging = lambda run: time.sleep(0.2)
        flags = ["--budget=0.001", f"--server={site.url}", f"--token={site.tokens['bob']}"]
        assert bench.sweep("--set", "A=1,2,3,4", "B=5,6,7,8", *flags)["judged"] == 1
        assert site.server.queue.count("cancelled") and not site.server.queue.count("waiting")
