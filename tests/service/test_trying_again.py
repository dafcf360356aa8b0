"""Every way in tries again alike, and none gives a disturbed time as a result."""

import dataclasses
import json
import os

import pytest

import harness
from harness.cli.main import main
from harness.common import clock
from harness.common.errors import JudgeLost
from harness.model.verdict import Verdict
from harness.service.service import Service
from tests import kernelbench
from tests.problems import task_code, write_problem, write_task
from tests.server.site import StandInService, csv_rows, local
from tests.support import RIGHT, in_folder, json_lines

PASSES = "# passed 10\n"


@pytest.fixture
def tries(monkeypatch):
    """Puts a stand-in for the judge under every command. `tries.fates` says how the next tries end."""

    class Tries(list):
        fates = ()

    made = Tries()

    def after_judging(service, run):
        fate = made.fates[len(made)] if len(made) < len(made.fates) else ""
        made.append(run)
        if fate == "lost":
            raise JudgeLost("it died")
        if fate == "error":
            return dataclasses.replace(run, verdict=Verdict.HARNESS_ERROR, reason="oops", score_us=None)
        graded = {
            "baseline": "eager",
            "speedup": 2.0,
            "original_speedup": 2.0,
            "original_verdict": Verdict.PASSED,
        }
        return dataclasses.replace(run, disturbed=fate, **graded)

    monkeypatch.setattr(Service.executor, "func", StandInService.executor.func)
    for name, value in {
        "after_judging": after_judging,
        "device_count": 1,
        "given_model": None,
        "given_kind": "cuda",
    }.items():
        monkeypatch.setattr(Service, name, value, raising=False)
    return made


@pytest.fixture
def entry_file(tmp_path):
    (tmp_path / "mine.py").write_text(PASSES)
    return tmp_path / "mine.py"


def lines_of(printed):
    return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]


def test_a_command_has_three_tries_and_records_the_last(tries, entry_file, tmp_path):
    tries.fates = ["lost", "error"]
    code, printed = local(tmp_path, "run", entry_file, "--json")
    assert (code, len(tries), [run["rank"] for run in lines_of(printed)]) == (0, 3, [1])
    assert len(harness.load_runs(tmp_path)) == 1


@pytest.mark.filterwarnings("ignore:kernelrank")
@pytest.mark.parametrize(("count", "score_us"), [(2, 10), (3, None)])
def test_the_api_gives_no_disturbed_time(tries, count, score_us):
    tries.fates = ["shared"] * count
    with harness.Judge() as judge:
        run = judge.run(PASSES)
    assert (run.verdict, run.score_us, run.speedup, len(tries)) == ("passed", score_us, score_us and 2, 3)
    assert ("it has no time" in run.feedback()) == (score_us is None)


@pytest.mark.parametrize("kind", ["cuda", "cpu"])
def test_nor_does_compare(tries, entry_file, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(Service, "given_kind", kind)
    tries.fates = ["", "shared", "shared", "shared"]
    code, printed = local(tmp_path, "compare", entry_file, entry_file, "--fail-if-slower")
    assert code == 3 and "nothing was compared" in printed


def test_nor_does_gpu_modes_runner(tries, tmp_path, monkeypatch):
    write_problem(tmp_path / "p")
    (tmp_path / "p" / "submission.py").write_text(PASSES)
    (tmp_path / "p" / "cases").write_text("n: 8; batch: 1; seed: 2\n")
    monkeypatch.chdir(tmp_path / "p")
    tries.fates = ["shared"] * 3
    with open(tmp_path / "answers", "w") as answers:
        monkeypatch.setenv("POPCORN_FD", str(os.dup(answers.fileno())))
        assert main(["benchmark", "cases"]) == 3
    assert len(tries) == 3 and "mean" not in (tmp_path / "answers").read_text()


def test_nor_does_a_suite_which_judges_it_again_next_time(tries, tmp_path):
    kernelbench.write_problem(tmp_path / "level1")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "level_1_problem_7_sample_0_kernel.py").write_text(PASSES)
    tries.fates = ["shared"] * 3
    for expected in ((3, 1, None, 1), (0, 1, 1, 0), (0, 1, 1, 0)):
        code, printed = local(tmp_path, "suite", tmp_path / "level1", tmp_path / "model", "--json")
        figures = lines_of(printed)[-1]
        assert (code, figures["fast_p"]["0"], figures["fast_p"]["1"], figures["disturbed"]) == expected
    assert len(tries) == 4


def test_a_busy_cpus_run_is_ranked_with_a_mark_until_there_is_a_quiet_one(
    tries, entry_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(Service, "given_kind", "cpu")
    tries.fates = ["busy"] * 3
    code, printed = local(tmp_path, "run", entry_file)
    assert code == 0 and "rank 1 of 1" in printed and "timed on a busy machine" in printed
    assert csv_rows(tmp_path)[0]["disturbed"] == "true"
    local(tmp_path, "run", entry_file)
    assert [(row["disturbed"], row["runs"]) for row in csv_rows(tmp_path)] == [("false", "1")]


@pytest.mark.parametrize("fate", ["lost", "error", "shared"])
def test_an_unlucky_version_keeps_its_time_after_the_deadline(tries, entry_file, tmp_path, fate):
    code = task_code("rand(n)", "data")
    tries.fates = [fate] * 3
    local(tmp_path, "run", entry_file, home=write_task(tmp_path, code))
    write_task(tmp_path, code, deadline=clock.now())
    [run] = lines_of(local(tmp_path, "run", entry_file, "--task=t", "--json", home=tmp_path)[1])
    assert (run["submitted_at"], run["rank"]) == (tries[0].submitted_at, 1)


@pytest.mark.parametrize("fate", ["error", "shared"])
def test_rerank_judges_it_again_too(tries, entry_file, tmp_path, fate):
    tries.fates = [fate] * 3
    local(tmp_path, "run", entry_file)
    assert local(tmp_path, "rerank", "--rounds=1")[0] == 0
    assert [row["runs"] for row in csv_rows(tmp_path)] == ["2"]


@pytest.mark.slow
def test_a_task_that_was_broken_by_a_missing_file_is_validated_again(tmp_path):
    table = tmp_path / "table.txt"
    write_task(tmp_path, task_code("rand(n)", f"data * len(open({str(table)!r}).read())"))
    (tmp_path / "mine.py").write_text("custom_kernel = lambda data: data * 2")
    [run] = json_lines(in_folder(tmp_path, "run", "mine.py", "--device=cpu", "--json"))
    assert run["cause"] == "broken-task"
    table.write_text("xx")
    runs = json_lines(in_folder(tmp_path, "rerank", "--device=cpu", "--rounds=1", "--json"))
    assert (runs[0]["rank"], runs[0]["submitted_at"]) == (1, run["submitted_at"])


@pytest.mark.slow
def test_an_entry_whose_library_changed_is_not_compared_and_is_ranked_once_that_is_mended(
    tmp_path, monkeypatch
):
    home = write_task(tmp_path / "contest", task_code("rand(n)", "data * 2"))
    library = tmp_path / "packages" / "my_kernels.py"
    library.parent.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(library.parent))
    monkeypatch.setenv("KERNELRANK_ALLOW_READ", str(library.parent))
    (home / "submissions").mkdir()
    (home / "submissions" / "e.py").write_text("from my_kernels import double as custom_kernel\n")
    outcomes = []
    for body in ("x * 2", "x * 30", "x + x + 0"):
        library.write_text(f"double = lambda x: {body}\n")
        if outcomes:
            compared = in_folder(home, "compare", "e@1", "submissions/e.py", "--fail-if-slower")
            assert compared.returncode == 2 and "cannot compare these" in compared.stderr
        [run] = json_lines(in_folder(home, "run", "--device=cpu", "--json"))
        outcomes.append((run["verdict"], run["rank"]))
    assert outcomes == [("passed", 1), ("wrong", None), ("passed", 1)]


def test_with_the_shipped_tolerance_an_entry_is_ranked_however_busy_this_machine_is(strict_cpu, tmp_path):
    (tmp_path / "mine.py").write_text(RIGHT)
    done = in_folder(tmp_path, "run", "mine.py", "--device=cpu")
    assert done.returncode == 0 and "rank 1 of 1" in done.stdout
    assert [row["submission"] for row in csv_rows(tmp_path)] == ["mine"]
    assert in_folder(tmp_path, "report").returncode == 0
    assert "<bdi>mine</bdi>" in (tmp_path / "report.html").read_text()
