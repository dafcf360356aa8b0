"""Problems and solutions of SOL-ExecBench and flashinfer-trace."""

import json

import pytest
import torch

from harness.checking.task_functions import TaskFunctions
from harness.common.errors import UsageError
from harness.device.select import select_device
from harness.formats.competition import choose
from harness.submission.read import submission_from_text
from harness.views.traces import traces_of
from tests.cuda_entries import needs_compiler
from tests.support import Bench, assert_verdict, cpu_only, in_folder, json_lines

DEFINITION = {
    "name": "scaled",
    "op_type": "gemm",
    "axes": {
        "twice": {"type": "expr", "expression": "2 * n"},
        "m": {"type": "var"},
        "n": {"type": "const", "value": 50},
    },
    "inputs": {"x": {"shape": ["m", "twice"], "dtype": "float32"}, "by": {"shape": None, "dtype": "float32"}},
    "outputs": {
        "y": {"shape": ["m", "100"], "dtype": "float32"},
        "sums": {"shape": ["m"], "dtype": "float32"},
    },
    "reference": "def run(x, by):\n    return x * by, x.sum(1)\n",
}
INPUTS = {"x": {"type": "random"}, "by": {"type": "scalar", "value": 3.0}}
WORKLOADS = [{"uuid": f"w{m}", "axes": {"m": m}, "inputs": INPUTS} for m in (4, 8)]
FILLING = "def go(x, by, y, sums):\n    y.copy_(x * by); sums.copy_(x.sum(1))"


def write_problem(folder, workloads=WORKLOADS, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "definition.json").write_text(json.dumps(DEFINITION | changes))
    (folder / "workload.jsonl").write_text(
        "".join(f"{json.dumps(it)}\r\n\r\n" for it in workloads), "utf-8-sig"
    )
    return folder


def write_flashinfer(root):
    for folder in ("definitions", "workloads"):
        (root / folder / "gemm").mkdir(parents=True)
    (file := root / "definitions" / "gemm" / "scaled.json").write_text(json.dumps(DEFINITION))
    lines = (json.dumps({"definition": "scaled", "workload": it, "solution": None}) for it in WORKLOADS)
    (root / "workloads" / "gemm" / "scaled.jsonl").write_text("\n".join(lines))
    return file


def solution(files, entry_point="main.py::go", **spec):
    sources = [{"path": path, "content": content} for path, content in files.items()]
    spec = {"entry_point": entry_point, **spec}
    return json.dumps(
        {"name": "mine", "definition": "scaled", "author": "ada", "spec": spec, "sources": sources}
    )


def returning(y="x * by", top=""):
    return f"import torch\n{top}\ndef run(x, by):\n    y = x * by\n    return {y}, x.sum(1)"


@pytest.fixture
def check(bench, server, tmp_path):
    def check(source, problem=None):
        competition, name = choose(tmp_path, str(problem or write_problem(tmp_path / "p")), None, {})
        submission = submission_from_text(source, competition, name, None, "")
        run = Bench(competition, bench.kind, server).run_submission(submission, mode="test")
        check.statuses = [it["evaluation"]["status"] for it in traces_of(run, submission.task)]
        return run

    return check


def test_outputs_are_passed_or_returned_and_files_import_each_other_either_way(check):
    files = {"main.py": "from .lib.a import go", "lib/a.py": "from b import go", "b.py": FILLING}
    assert_verdict(check(solution(files)), "passed")
    by_name = "def go(x, by): return {'sums': x.sum(1), 'y': x * by}"
    assert_verdict(check(solution({"main.py": by_name}, destination_passing_style=False)), "passed")


@needs_compiler
@cpu_only
def test_a_solution_in_cpp_is_built_under_its_own_name(check):
    code = """#include <torch/extension.h>
    #include "factor.h"
    void go(torch::Tensor x, double by, torch::Tensor y, torch::Tensor sums) {
        y.copy_(x * by * FACTOR);
        sums.copy_(x.sum(1));
    }
    PYBIND11_MODULE(chosen, m) { m.def("go", &go); }"""
    files = {"src/main.cpp": code, "factor.h": "#define FACTOR ONE"}
    assert_verdict(
        check(solution(files, "src/main.cpp::go", compile_options={"cflags": ["-DONE=1"]})), "passed"
    )
    assert_verdict(check(solution(files, "src/main.cpp::go", language="cuda")), "unsupported", "tvm-ffi")


ONE_OFF = "y.index_put((torch.tensor([0]), torch.tensor([0])), y[0, 0] + 9)"


@cpu_only
@pytest.mark.parametrize(
    ("y", "phrase", "status"),
    [
        ("y + 0.5", "elements are wrong, by up to 0.5; 99% must be right", "INCORRECT_NUMERICAL"),
        (ONE_OFF.replace("+ 9", "/ 0"), "an infinity or a NaN", "INCORRECT_NUMERICAL"),
        ("y.half()", "y has dtype torch.float16", "INCORRECT_DTYPE"),
        ("y.T", "y has shape", "INCORRECT_SHAPE"),
        ("y, y", "it must give 2 outputs: y, sums", "INCORRECT_SHAPE"),
    ],
)
def test_a_spoiled_solution_is_wrong_at_each_workload(check, y, phrase, status):
    assert_verdict(check(returning(y)), "wrong", phrase)
    assert check.statuses == [status] * 2


@cpu_only
def test_each_format_has_its_own_tolerance(check, tmp_path):
    flashinfer = write_flashinfer(tmp_path / "trace")
    capped = write_problem(
        tmp_path / "capped", [it | {"tolerance": {"max_error_cap": 5}} for it in WORKLOADS]
    )
    within_the_sum = returning("y + 0.009 + 0.009 * y.abs()")
    run = check(returning(ONE_OFF))
    assert run.verdict == "passed" and run.shapes[0].errors[0] == pytest.approx(9, rel=1e-5)
    assert_verdict(check(returning(ONE_OFF), capped), "wrong", "over the cap of 5")
    assert_verdict(check(returning(ONE_OFF), flashinfer), "wrong", "100% must be right")
    assert [check(within_the_sum, it).verdict for it in (None, flashinfer)] == ["passed", "wrong"]
    assert_verdict(check(returning(), flashinfer), "passed")


@cpu_only
def test_zeros_fail_even_within_the_tolerance(check, tmp_path):
    small = [it | {"inputs": INPUTS | {"by": {"type": "scalar", "value": 1e-4}}} for it in WORKLOADS]
    assert_verdict(check(returning("y * 0"), write_problem(tmp_path / "p", small)), "wrong", "all is zero")


@cpu_only
@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ('{"name": "x"}', "is JSON, but no solution: `sources`: Field required"),
        (solution({"main.py": FILLING})[:-9], "Invalid JSON"),
        ("// mine\n" + solution({"main.py": FILLING}), "Invalid JSON"),
        (solution({"other.py": FILLING}), "main.py, which is not among its `sources`"),
        (solution({"../main.py": FILLING}), "cannot name a helper file"),
        (solution({"main.py": "x = 1"}), "does not define the function `go`"),
        (solution({"main.py": "\nx = ("}), 'main.py", line 2'),
    ],
)
def test_a_faulty_solution_is_told_why(check, source, phrase):
    assert_verdict(check(source), "build-error", phrase)
    assert check.statuses == ["COMPILE_ERROR"] * 2


def test_inputs_are_drawn_by_their_names_and_types(tmp_path):
    dtypes = dict.fromkeys(("x", "q_norm_weight", "q_norm_bias", "o_weight", "freqs_cos", "A_log"), "float32")
    dtypes |= {"attn_weights": "float32", "small": "float8_e4m3fn", "ids": "int32", "own": "float32"}
    inputs = {name: {"shape": ["m", "twice"], "dtype": dtype} for name, dtype in dtypes.items()}
    workloads = [{"uuid": it, "axes": {"m": 64}, "inputs": {"own": {"type": "custom"}}} for it in "ab"]
    reference = (
        "import torch\ndef run(*_): pass\ndef make(axes, device): return {'own': torch.ones(axes['twice'])}"
    )
    folder = write_problem(
        tmp_path, workloads, inputs=inputs, reference=reference, custom_inputs_entrypoint="make"
    )
    task = choose(tmp_path, str(folder), None, {})[0].task("scaled")
    assert task.shapes["cpu"].benchmarks == ({"m": 64, "workload": 1}, {"m": 64, "workload": 2})
    drawn = TaskFunctions(task, select_device("cpu")).generate({"m": 64, "workload": 2}, 1).data["inputs"]
    assert (drawn["x"].std(), drawn["o_weight"].std()) == pytest.approx((1, 0.1), rel=0.05)
    assert drawn["q_norm_weight"].eq(1).all() and not drawn["q_norm_bias"].any() and drawn["A_log"].max() <= 0
    assert drawn["freqs_cos"].abs().max() <= 1 and drawn["small"].float().abs().max() == 2
    assert torch.allclose(drawn["attn_weights"].sum(1), torch.ones(64))
    assert (
        -1024 <= drawn["ids"].min() < -1000 and 1000 < drawn["ids"].max() < 1024 and len(drawn["own"]) == 100
    )


@cpu_only
def test_an_input_may_come_from_a_file(check, tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file
    stored = {"x": {"type": "safetensors", "path": "x.safetensors", "tensor_key": "key"}}
    folder = write_problem(tmp_path / "p", [WORKLOADS[0] | {"inputs": INPUTS | stored}])
    save_file({"key": torch.full((4, 100), 2.0)}, folder / "x.safetensors")
    run = check(returning("torch.full_like(x, 6)"), folder)
    assert run.verdict == "passed" and "repeats its previous answer" in run.warnings[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "../up"}, "must do for a folder"),
        ({"op_type": "sampling"}, "cannot be judged"),
        ({"reference": "x = 1"}, "does not define `run`"),
        ({"reference": "def run("}, "its `reference` is not valid Python"),
        ({"outputs": {"y": {"shape": ["q"], "dtype": "float32"}}}, "the shape of y has q"),
        ({"outputs": {"y": {"shape": [], "dtype": "float"}}}, r"definition.json: `outputs.y.dtype`"),
        ({"workloads": []}, "holds no workload"),
        ({"workloads": [WORKLOADS[0], WORKLOADS[1] | {"axes": {}}]}, "line 3: `axes` lacks m"),
        ({"workloads": [WORKLOADS[0] | {"inputs": {"by": {"type": "scalar"}}}]}, "by needs a `value`"),
    ],
)
def test_a_faulty_problem_is_refused_with_its_cause(tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        choose(tmp_path, str(write_problem(tmp_path, **changes)), None, {})


def test_the_order_of_inputs_changes_a_fingerprint_and_that_of_a_workloads_axes_does_not(tmp_path):
    def fingerprint(sizes, inputs):
        axes = DEFINITION["axes"] | {"k": {"type": "var"}}
        write_problem(tmp_path, [WORKLOADS[0] | {"axes": sizes}], axes=axes, inputs=inputs)
        return choose(tmp_path, str(tmp_path), None, {})[0].task_versions["scaled"].fingerprints

    inputs = DEFINITION["inputs"]
    usual = fingerprint({"m": 1, "k": 2}, inputs)
    assert fingerprint({"k": 2, "m": 1}, inputs) == usual
    assert fingerprint({"m": 1, "k": 2}, dict(reversed(inputs.items()))) != usual


def test_the_command_adds_a_trace_for_each_workload(tmp_path):
    write_problem(tmp_path / "p")
    (tmp_path / "solution.json").write_text(solution({"main.py": FILLING}))
    (traces := tmp_path / "t.jsonl").write_text('{"earlier": 1}')
    command = "run", "solution.json", "--task=p", "--device=cpu", "--traces=t.jsonl", "--json"
    assert "leave out --mode test" in in_folder(tmp_path, *command, "--mode=test").stderr
    [run] = json_lines(in_folder(tmp_path, *command))
    earlier, *added = map(json.loads, traces.read_text().splitlines())
    assert (run["author"], run["submission"], earlier) == ("ada", "mine", {"earlier": 1})
    assert [(it["definition"], it["solution"], it["workload"]) for it in added] == [
        ("scaled", "mine", workload) for workload in WORKLOADS
    ]
    speeds = [trace["evaluation"]["performance"] for trace in added]
    assert [it["latency_ms"] for it in speeds] == [it["time_us"] / 1000 for it in run["benchmarks"]]
    product = speeds[0]["speedup_factor"] * speeds[1]["speedup_factor"]
    assert product**0.5 == pytest.approx(run["speedup"], rel=1e-3)
