"""What the benchmarks compare, with no timing."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from benchmarks import published
from benchmarks.batch import changes, paired
from benchmarks.faults import model_subject
from benchmarks.problems import TheirFailure, lay_out, their_stage
from benchmarks.reference_copies import choose
from benchmarks.rewrites import Fault, Reordered
from benchmarks.shrink import shrunk
from harness.cli.runner.protocol import read_cases
from tests.kernelbench import plain_entry, plain_problem
from tests.problems import HELPERS, write_problem
from tests.support import ROOT

EVALUATOR = (
    "import os; os.write(int(os.environ['POPCORN_FD']), b'test.0.error: check: pass\\ncheck: fail\\n')"
)


def laid_out(tmp_path, **keys):
    problem = write_problem(tmp_path / "problems" / "qr", **keys)
    (problem.parent / "eval.py").write_text(EVALUATOR)
    (entry := tmp_path / "entry.py").write_text("custom_kernel = id\n")
    (folder := tmp_path / "runner").mkdir()
    lay_out(problem, entry, folder)
    return folder


@pytest.mark.parametrize(("keys", "timed"), [({}, 1), ({"ranking_by": "geom"}, 2)])
def test_their_evaluator_gets_its_files_and_only_the_cases_that_a_ranked_run_times(tmp_path, keys, timed):
    folder = laid_out(tmp_path, **keys)
    assert (folder / "submission.py").read_text() == "custom_kernel = id\n"
    assert (folder / "helpers.py").read_text() == HELPERS
    assert (folder / "test.txt").read_text() == "n: 5; batch: 2; seed: 1; pivot: False\n"
    assert len(read_cases(folder / "benchmark.txt")) == len(read_cases(folder / "leaderboard.txt")) == timed


def test_their_evaluator_of_a_bundled_task_finds_the_dsls_exceptions(tmp_path):
    problem = write_problem(tmp_path / "problems" / "nvfp4_gemv")
    imports = "from cutlass.cute.nvgpu.common import OpError; from cutlass._mlir.ir import MLIRError"
    (problem.parent / "eval.py").write_text(f"{imports}\n{EVALUATOR.replace('fail', 'pass')}")
    lay_out(problem, problem / "reference.py", tmp_path)
    assert their_stage(tmp_path, "test") > 0


def test_a_stage_that_fails_gives_no_time(tmp_path):
    with pytest.raises(TheirFailure, match="did not pass the entry in `test`"):
        their_stage(laid_out(tmp_path), "test")


def test_a_stage_that_is_stopped_counts_as_its_limit(tmp_path):
    ((folder := laid_out(tmp_path)) / "eval.py").write_text("import time; time.sleep(600)")
    assert their_stage(folder, "test", 0.1) == 0.1


def run(name, score_us, verdict="passed"):
    return dict(task="t", author="", submission=name, sha256=name, verdict=verdict, score_us=score_us)


def test_a_batch_is_held_to_each_entrys_own_verdict_and_score():
    batch = [run("d", None, "wrong"), run("c", None, "timeout"), run("b", 103), run("a", 101)]
    alone = [run("a", 100), run("b", 100), run("c", 100), run("d", None, "wrong")]
    assert changes(paired(batch, alone)) == [["t/b", "103 µs", "100 µs"], ["t/c", "timeout", "passed"]]
    with pytest.raises(SystemExit, match="the same entries"):
        paired(batch[1:], alone)


def test_a_fault_is_seeded_only_if_it_changes_the_exact_answer(tmp_path):
    (file := tmp_path / "1_x.py").write_text(plain_problem("F.relu(x * 1.0)"))
    faults = [*model_subject(file).faults(random.Random(0))]
    assert Fault("dropped", 2, "relu") in faults and Fault("dropped", 1, "mul") not in faults
    assert {fault.kind for fault in faults} == {
        "dropped",
        "swapped",
        "lower precision",
        "skipped",
        "constant",
    }


def test_another_order_of_summing_changes_nothing_but_the_rounding():
    left, right = torch.rand(2, 64, 64, generator=torch.Generator().manual_seed(0))
    with Reordered():
        reordered = left @ right
    assert torch.allclose(reordered, left @ right) and not torch.equal(reordered, left @ right)


def test_a_problem_is_shrunk_by_its_top_level_sizes():
    source = "rows = columns = 65536\n" + plain_problem("x * 2", "torch.rand(rows, columns)")
    assert "rows = columns = 1024" in shrunk(source)
    assert shrunk(plain_problem("x * 2", "torch.rand(65536, 65536)")) is None


def test_problems_are_chosen_evenly_from_the_levels_by_the_seed():
    problems = [Path(level, f"{n}_x.py") for level, count in (("a", 20), ("b", 3)) for n in range(count)]
    chosen = choose(problems, 8, seed=0)
    assert "".join(file.parent.name for file in chosen) == "abababaa"
    assert chosen == choose(problems, 10, seed=0)[:8] != choose(problems, 8, seed=1)
    assert sorted(choose(problems, 100, seed=0)) == sorted(problems)


def published_run(folder, *answers):
    """A run folder with an entry for each problem. Those that answer `x * 2` are published as right."""
    folder.mkdir()
    results = {}
    for number, answer in enumerate(answers, 1):
        (folder / f"level_1_problem_{number}_sample_0_kernel.py").write_text(plain_entry(answer))
        results[number] = [{"sample_id": 0, "correctness": answer == "x * 2"}]
    (folder / "eval_results.json").write_text(json.dumps(results))
    return folder


def test_half_of_the_published_kernels_are_right_and_none_takes_anothers_name(tmp_path):
    runs = [published_run(tmp_path / name, "x * 2", "x", "x * 2") for name in "abc"]
    kernels = [kernel for run in runs for kernel in published.kernels_in(run)]
    chosen = published.choose(kernels, 6, seed=0)
    assert sorted(kernel.is_right for kernel in chosen.values()) == [False] * 3 + [True] * 3
    assert {f"level_1_problem_2_sample_{sample}_kernel.py" for sample in range(3)} < set(chosen)
    with pytest.raises(SystemExit, match="only 6 right kernels, and 3 others"):
        published.choose(kernels, 8, seed=0)


@pytest.mark.slow
def test_published_kernels_go_through_a_suite_and_a_server(tmp_path):
    (level := tmp_path / "problems" / "level1").mkdir(parents=True)
    for name in ("1_a.py", "2_b.py", "3_c.py", "4_d.py"):
        (level / name).write_text(plain_problem("x + x"))
    run = published_run(tmp_path / "run", "x * 2", "x", "x * 2", "x")
    bare_cuda = "#include <torch/extension.h>\n__global__ void twice(float* x) { x[0] *= 2; }\n"
    (run / "level_1_problem_4_sample_0_kernel.py").write_text(bare_cuda)  # which a server turns down
    command = [sys.executable, "-m", "benchmarks.published", level.parent, run, "--count=4", "--device=cpu"]
    said = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout
    assert "| right | passed | 2 |" in said and "| wrong | wrong | 1 |" in said
    assert "| wrong | build-error | 1 |" in said
    assert "Alone," in said and "Through a server" in said
