"""Problems and solutions of SOL-ExecBench and flashinfer-trace."""

import json

import pytest
import torch

from harness.common.errors import UsageError
from harness.formats.competition import choose
from harness.formats.sol_execbench.solution import solution_in
from harness.submission.find import find_entries
from harness.submission.read import read_submission, submission_from_text
from harness.views.traces import traces_of
from tests.cuda_entries import needs_compiler
from tests.formats.definitions import (
    DEFINITION,
    FILLING,
    INPUTS,
    WORKLOADS,
    returning,
    solution,
    write_flashinfer,
    write_problem,
)
from tests.support import Bench, assert_verdict, cpu_only, in_folder, json_lines


@pytest.fixture
def check(bench, server, tmp_path):
    def check(source, problem=None, mode="test"):
        competition, name = choose(tmp_path, str(problem or write_problem(tmp_path / "p")), None, {})
        submission = submission_from_text(source, competition, name, None, "")
        run = Bench(competition, bench.kind, server).run_submission(submission, mode=mode)
        check.evaluations = [it["evaluation"] for it in traces_of(run, submission.task)]
        check.statuses = [it["status"] for it in check.evaluations]
        return run

    return check


def test_outputs_are_passed_or_returned_and_files_import_each_other_either_way(check):
    files = {"main.py": "from .lib.a import go", "lib/a.py": "from b import go", "b.py": FILLING}
    assert_verdict(check(solution(files)), "passed")
    by_name = "def go(x, by): return {'sums': x.sum(1), 'y': x * by}"
    assert_verdict(check(solution({"main.py": by_name}, destination_passing_style=False)), "passed")


BY_FACTOR = "def go(x, by, y, sums):\n    y.copy_(x * by * FACTOR); sums.copy_(x.sum(1))"


@cpu_only
@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"act/act.py": "from act.sizes import FACTOR", "act/sizes.py": "FACTOR = 1"}, "passed"),
        ({"kernels/fractions.py": "from fractions import Fraction\nFACTOR = int(Fraction(1))"}, "passed"),
        ({"src/a.py": "from own import *", "own.py": "FACTOR = 1", "src/own.py": "FACTOR = 2"}, "passed"),
        ({"src/a.py": "from own import *", "own.py": "FACTOR = 2", "src/own.py": "FACTOR = 1"}, "wrong"),
        ({"a.py": "ONE = 1\nfrom b import FACTOR", "b.py": "from a import ONE as FACTOR"}, "passed"),
        ({"a.py": "FACTOR = int(open('factor.json').read())", "factor.json": "1"}, "passed"),
    ],
)
def test_sol_execbench_has_only_the_top_folder_first_on_the_path(check, files, verdict):
    main = next(iter(files))
    assert_verdict(check(solution(files | {main: f"{files[main]}\n{BY_FACTOR}"}, f"{main}::go")), verdict)


@cpu_only
@pytest.mark.parametrize(
    "files",
    [
        {"main.py": "from . import FACTOR", "__init__.py": "from .one import FACTOR", "one.py": "FACTOR = 1"},
        {"colorsys.py": "from colorsys import ONE_THIRD\nFACTOR = 3 * ONE_THIRD"},
        {"main.py": "import torch\nFACTOR = torch.nn.Parameter(torch.ones(()))"},
    ],
)
def test_flashinfer_imports_a_package_and_has_no_gradients(check, tmp_path, files):
    main = next(iter(files))
    code = BY_FACTOR.replace("y.copy_(x * by * FACTOR)", "__import__('torch').mul(x * by, FACTOR, out=y)")
    source = solution(files | {main: f"{files[main]}\n{code}"}, f"{main}::go")
    assert_verdict(check(source, write_flashinfer(tmp_path)), "passed")


@pytest.mark.parametrize("content", [None, ""])
def test_sources_may_lie_beside_the_json_and_a_folder_or_a_glob_finds_it(competition, tmp_path, content):
    file = tmp_path / "mine.json"
    file.write_text(solution({"main.py": content, "__init__.py": ""}))
    (tmp_path / "other.json").write_text("{}")
    assert find_entries([str(tmp_path), f"{tmp_path}/*.json"], [tmp_path], None) == [file]
    if content is None:
        assert "main.py has no `content`" in read_submission(file, competition).problem
    (tmp_path / "main.py").write_text("factor = 17")
    assert "factor = 17" in read_submission(file, competition).source


def test_a_source_beside_the_json_cannot_lie_outside_its_folder(competition, tmp_path):
    (tmp_path / "secret.py").write_text("factor = 17")
    (tmp_path / "own").mkdir()
    for path in ("../secret.py", f"{tmp_path}/secret.py"):
        (tmp_path / "own" / "mine.json").write_text(solution({"main.py": FILLING, path: ""}))
        assert (
            "cannot name a helper file"
            in read_submission(tmp_path / "own" / "mine.json", competition).problem
        )


@cpu_only
def test_a_solution_with_no_problem_is_told_to_name_one(bench, competition):
    submission = submission_from_text(solution({"main.py": FILLING}), competition, None, None, "")
    assert_verdict(bench.run_submission(submission, mode="test"), "build-error", "with --task")


@cpu_only
def test_what_cannot_run_here_has_no_trace(check):
    assert_verdict(check(solution({"main.py": "import flashinfer"})), "unsupported")
    assert check.statuses == []


@cpu_only
def test_a_definition_that_cannot_give_its_inputs_is_broken(check, tmp_path):
    axes = DEFINITION["axes"] | {"third": {"type": "expr", "expression": "m / 3"}}
    run = check(returning(), write_problem(tmp_path / "a", axes=axes))
    assert_verdict(run, "harness-error", "third comes to 1.33")
    custom = [WORKLOADS[0] | {"inputs": {"x": {"type": "custom"}, "by": {"type": "custom"}}}]
    reference = DEFINITION["reference"] + "def make(axes, device):\n    return {'X': 1, 'by': 2.0}"
    problem = write_problem(tmp_path / "b", custom, reference=reference, custom_inputs_entrypoint="make")
    assert_verdict(check(returning(), problem), "harness-error", "`make` does not give x")


@needs_compiler
@cpu_only
@pytest.mark.slow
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
    included = {"main.cpp": '#include "parts/go.cpp"', "parts/go.cpp": code, "factor.h": "#define FACTOR 1"}
    assert_verdict(check(solution(included, "main.cpp::go")), "passed")
    assert_verdict(check(solution(files, "src/main.cpp::go", language="cuda")), "unsupported", "tvm-ffi")


@cpu_only
def test_a_generator_gets_the_axes_that_only_its_workload_has(check, tmp_path):
    generator = "def make(axes, device): return {'x': torch.rand(axes['m'], 100), 'by': axes['factor']}"
    inputs = {"x": {"type": "custom"}, "by": {"type": "custom"}}
    workloads = [{"uuid": f"w{it}", "axes": {"m": 4, "factor": it}, "inputs": inputs} for it in (2, 3)]
    problem = write_problem(
        tmp_path / "p", workloads, reference=returning(top=generator), custom_inputs_entrypoint="make"
    )
    assert_verdict(check(returning(), problem), "passed")
    assert_verdict(check(returning("x * 2"), problem), "wrong", "workload=2")


ONE_OFF = "y.index_put((torch.tensor([0]), torch.tensor([0])), y[0, 0] + 9)"


@cpu_only
@pytest.mark.parametrize(
    ("y", "phrase", "status"),
    [
        ("y + 0.5", "elements are wrong, by up to 0.5; 99% must be right", "INCORRECT_NUMERICAL"),
        (ONE_OFF.replace("+ 9", "/ 0"), "in y, there is an infinity", "INCORRECT_NUMERICAL"),
        ("y.half()", "y has dtype torch.float16", "INCORRECT_DTYPE"),
        ("y.T", "y has shape", "INCORRECT_SHAPE"),
        ("y, y", "it must give 2 outputs: y, sums", "RUNTIME_ERROR"),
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


@cpu_only
@pytest.mark.parametrize("name", ["problem", "reference", "utils", "submission", "solution", "utils/inner"])
def test_a_solutions_files_may_have_any_name(check, name):
    files = {"solution.py" if name != "solution" else "main.py": f"from {name.replace('/', '.')} import go"}
    [main] = files
    assert_verdict(check(solution(files | {f"{name}.py": FILLING}, f"{main}::go")), "passed")


ADDING = "def go(x, by, y, sums):\n    y += x * by; sums += x.sum(1)"


def test_outputs_are_zeros_for_sol_execbench_and_unset_for_flashinfer(check, tmp_path):
    assert_verdict(check(solution({"main.py": ADDING}), mode="leaderboard"), "passed")
    assert_verdict(check(solution({"main.py": ADDING}), write_flashinfer(tmp_path / "trace")), "wrong")


def test_outputs_lie_on_the_device_even_with_no_tensor_among_the_inputs(check, bench, tmp_path):
    workloads = [it | {"inputs": {"by": {"type": "random"}}} for it in WORKLOADS]
    problem = write_problem(
        tmp_path / "p",
        workloads,
        inputs={"by": {"shape": None, "dtype": "float32"}},
        outputs={"y": {"shape": ["n"], "dtype": "float32"}},
        reference="import torch\ndef run(by): return torch.arange(50) * by",
    )
    code = (
        f"def go(by, y):\n    assert y.device.type == {bench.kind!r}\n    y += y.new_tensor(range(50)) * by"
    )
    assert_verdict(check(solution({"main.py": code}), problem), "passed")


@cpu_only
@pytest.mark.parametrize(("cast", "verdict"), [("", "passed"), (".int()", "passed"), (".short()", "wrong")])
def test_an_output_may_have_the_declared_type_or_the_references(check, tmp_path, cast, verdict):
    reference = "def run(x, by): return x.argmax(1)"
    outputs = {"index": {"shape": ["m"], "dtype": "int32"}}
    problem = write_problem(tmp_path / "p", outputs=outputs, reference=reference)
    assert_verdict(check(reference + cast, problem), verdict)


@pytest.mark.parametrize(
    ("options", "flags"),
    [(None, []), ({"cflags": ["-g"]}, ["-O3", "--use_fast_math"]), ({"cuda_cflags": ["-O1"]}, ["-O1"])],
)
def test_only_a_solution_with_compile_options_gets_fast_math_by_default(options, flags):
    text = solution({"k.cu": ""}, "k.cu::go", compile_options=options)
    described = {}
    exec(solution_in(text, lambda files: None).main, described)
    assert described["SOLUTION"]["cpp_extension"]["cuda_cflags"] == flags


@cpu_only
@pytest.mark.parametrize("hole", ["torch.nan", "-torch.inf"])
def test_any_value_passes_where_a_flashinfer_reference_is_not_finite(check, tmp_path, hole):
    with_holes = returning(f"y.masked_fill(x > 1, {hole})")
    problem = write_flashinfer(tmp_path / "trace", reference=with_holes)
    sources = [with_holes, returning(), returning(f"y.masked_fill(x > 0, {hole})"), returning("y + 1")]
    assert [check(source, problem).verdict for source in sources] == ["passed", "passed", "wrong", "wrong"]


@cpu_only
def test_flashinfers_special_evaluators_are_chosen_by_a_definitions_name(check, tmp_path):
    def verdict(name, source):
        return check(source, write_flashinfer(tmp_path / name, name=name)).verdict

    first_alone = "def run(x, by): return x * by"
    assert verdict("dsa_sparse_attention_h16_ckv512_kpe64_topk2048_ps1", first_alone) == "passed"
    assert verdict("dsa_sparse_attention_other", first_alone) == "wrong"
    assert verdict("a_moe_fp8_block_scale", returning(ONE_OFF)) == "passed"


@cpu_only
@pytest.mark.parametrize(
    ("y", "of_sol_execbench", "of_flashinfer"),
    [
        ("y * torch.nan", {"has_nan": True, "has_inf": False}, "NaN"),
        ("y / 0", {"has_nan": False, "has_inf": True}, "Infinity"),
    ],
)
def test_a_trace_says_what_was_not_finite_in_its_formats_own_way(
    check, tmp_path, y, of_sol_execbench, of_flashinfer
):
    keys = ("max_absolute_error", "max_relative_error")
    check(returning(y))
    assert check.evaluations[0]["correctness"] == dict.fromkeys(keys, 0) | of_sol_execbench
    check(returning(y), write_flashinfer(tmp_path / "trace"))
    assert check.evaluations[0]["correctness"] == dict.fromkeys(keys, of_flashinfer)


@cpu_only
def test_a_relative_error_has_each_formats_own_floor(check, tmp_path):
    reference = returning("y.relu()")
    check(returning("y.relu() + 0.5"), write_problem(tmp_path / "p", reference=reference))
    assert check.evaluations[0]["correctness"]["max_relative_error"] == pytest.approx(0.5 / 0.01)
    check(returning("y.relu() + 0.5"), write_flashinfer(tmp_path / "trace", reference=reference))
    assert check.evaluations[0]["correctness"]["max_relative_error"] == pytest.approx(0.5 / 1e-8)


@cpu_only
def test_a_file_of_inputs_is_found_through_flashinfers_variable(check, tmp_path, monkeypatch):
    save_file = pytest.importorskip("safetensors.torch").save_file
    stored = {"x": {"type": "safetensors", "path": "data/trace/blob/x.safetensors", "tensor_key": "key"}}
    folder = write_problem(tmp_path / "p", [WORKLOADS[0] | {"inputs": stored}])
    monkeypatch.delenv("FLASHINFER_TRACE_DIR", raising=False)
    with pytest.raises(UsageError, match=r"needs data/trace/blob/x\.safetensors.*set FLASHINFER_TRACE_DIR"):
        check(returning(), folder)
    monkeypatch.setenv("FLASHINFER_TRACE_DIR", str(tmp_path / "download"))
    file = tmp_path / "download" / "blob" / "x.safetensors"
    file.parent.mkdir(parents=True)
    file.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UsageError, match="git lfs pull"):
        check(returning(), folder)
    save_file({"key": torch.ones(4, 7)}, file)
    assert_verdict(check(returning(), folder), "harness-error", "has x as torch.float32 [4, 7]")
    save_file({"key": torch.randn(4, 100)}, file)
    assert_verdict(check(returning(), folder), "passed")


@cpu_only
def test_an_input_may_come_from_a_file(check, tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file
    stored = {"x": {"type": "safetensors", "path": "x.safetensors", "tensor_key": "key"}}
    folder = write_problem(tmp_path / "p", [WORKLOADS[0] | {"inputs": INPUTS | stored}])
    save_file({"key": torch.full((4, 100), 2.0)}, folder / "x.safetensors")
    run = check(returning("torch.full_like(x, 6)"), folder)
    assert run.verdict == "passed" and "repeats its previous answer" in run.warnings[0]
    assert "`tolerance`" in run.warnings[-1]
    save_file({"key": torch.full((4, 100), 3.0)}, folder / "x.safetensors")
    assert check(returning(), folder).fingerprint != run.fingerprint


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
        ({"workloads": [WORKLOADS[0] | {"axes": {"m": 4, "n": 51}}]}, "changes n, which is a constant"),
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


@pytest.mark.parametrize("indent", [None, 2])
def test_workloads_in_a_json_array_are_named(tmp_path, indent):
    problem = write_problem(tmp_path / "p")
    (problem / "workload.jsonl").write_text(json.dumps(WORKLOADS, indent=indent))
    with pytest.raises(UsageError, match="is a JSON array, and must have one workload a line"):
        choose(tmp_path, str(problem), None, {})
