import dataclasses
import json

import pytest

from harness.model.job import Options
from harness.model.verdict import Verdict
from harness.service.pending import _holds
from tests.kernelbench import model_new, write_problem
from tests.support import in_folder, json_lines, record


def write_samples(folder, sources):
    folder.mkdir(exist_ok=True)
    for (level, problem, sample), source in sources.items():
        (folder / f"level_{level}_problem_{problem}_sample_{sample}_kernel.py").write_text(source)


@pytest.mark.alone
@pytest.mark.slow
def test_a_run_folder_is_graded_and_only_what_changed_is_judged_again(tmp_path):
    for name in ("1_First", "2_Second", "10_Unanswered"):
        write_problem(tmp_path / "bench" / "level1", name)
    write_problem(tmp_path / "bench" / "level1", "3_Random", "torch.rand_like(x)")
    write_problem(tmp_path / "bench" / "level2", "1_Not_asked")
    samples = {(1, 1, 0): model_new(), (1, 2, 0): "Sure! Here is", (1, 3, 0): model_new(), (1, 99, 0): "x"}
    write_samples(tmp_path / "model", samples)

    done = in_folder(tmp_path, "suite", "bench", "model", "--device=cpu", "--json", "--page=suite.html")
    *runs, summary = json_lines(done)
    assert done.returncode == 3 and "level_1_problem_99_sample_0_kernel.py" in done.stderr
    assert [run["verdict"] for run in runs if run["task"] == "3_Random"] == ["harness-error"]
    assert (summary["problems"], summary["counted"], summary["fast_p"]["0"]) == (4, 3, 1 / 3)
    assert summary["failures"] == {"build-error": 1, "missing": 1} and summary["mean_speedup"] > 0
    assert "33.3%" in (tmp_path / "suite.html").read_text()

    (tmp_path / "bench" / "level1" / "3_Random.py").unlink()
    write_samples(tmp_path / "model", {(1, 2, 0): model_new("return x")})
    done = in_folder(
        tmp_path, "suite", "bench/level1", "model", "--device=cpu", "--eval-results=results.json"
    )
    assert done.returncode == 0 and "Judged already: 1 of 2 samples" in done.stderr
    assert "wrong 2_Second #0" in done.stdout and "1_First #0" not in done.stdout
    results = json.loads((tmp_path / "results.json").read_text())
    assert {key: (it["compiled"], it["correctness"]) for key, [it] in results.items()} == {
        "1": (True, True),
        "2": (True, False),
        "10": (False, False),
    }
    [first], last = results["1"], [run for run in runs if run["task"] == "1_First"][-1]
    assert first["runtime"] == first["runtime_stats"]["mean"] == last["score_us"] / 1000
    assert results["2"][0]["runtime"] == -1


@pytest.mark.parametrize(
    ("fields", "options", "holds"),
    [
        ({"verdict": Verdict.WRONG}, {}, True),
        ({"verdict": Verdict.UNSUPPORTED}, {}, False),
        ({"verdict": Verdict.TIMEOUT, "limits_s": (600, 5)}, {"run_limit_s": 5}, True),
        ({"verdict": Verdict.TIMEOUT, "limits_s": (600, 5)}, {}, False),
        ({"score_us": 1, "speedup": 2, "baseline": "eager"}, {}, True),
        ({"score_us": 1, "speedup": 2, "baseline": "eager"}, {"baseline": "compile"}, False),
        ({"score_us": 1, "baseline": "eager"}, {}, False),
        ({"score_us": 1, "speedup": 2, "baseline": "eager", "own_share": 0.6}, {"min_own_share": 0.6}, True),
        ({"score_us": 1, "speedup": 2, "baseline": "eager", "own_share": 0.6}, {"min_own_share": 0.7}, False),
        ({"verdict": Verdict.UNFAIR, "own_share": 0.1, "min_own_share": 0.5}, {"min_own_share": 0.2}, True),
        ({"verdict": Verdict.UNFAIR, "own_share": 0.1, "min_own_share": 0.5}, {}, False),
    ],
)
def test_a_verdict_that_flags_or_the_machine_gave_is_not_taken_over(competition, fields, options, holds):
    run = dataclasses.replace(record(), **{"score_us": None} | fields)
    assert not _holds(run, competition.default_task, Options(**options))  # it lacks the original verdict
    run = dataclasses.replace(run, original_verdict=run.verdict)
    assert _holds(run, competition.default_task, Options(**options)) is holds


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model", "bench"], "is no folder of KernelBench problems"),
        (["bench", "nowhere"], "cannot read the entries in nowhere"),
        (["bench", "bench"], "they are named like"),
        (["bench/level2", "model"], "is for these problems"),
        (["bench", "model", "--eval-results=new.json"], "is for one level"),
        (["bench/level1", "model", "--eval-results=theirs.json"], "would be lost"),
    ],
)
def test_a_wrong_call_is_refused_before_any_judging(tmp_path, arguments, message):
    write_problem(tmp_path / "bench" / "level1", "1_First")
    write_problem(tmp_path / "bench" / "level2", "1_Other")
    write_samples(tmp_path / "model", {(1, 1, 0): model_new()})
    (tmp_path / "theirs.json").write_text('{"1": []}')
    done = in_folder(tmp_path, "suite", *arguments)
    assert done.returncode == 2 and message in done.stderr
