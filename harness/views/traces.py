"""A run as the traces of SOL-ExecBench and flashinfer-trace: one for each workload."""

from collections.abc import Iterator, Sequence
from typing import Any

from harness.formats.sol_execbench import problem_of
from harness.model.cause import Cause
from harness.model.run import Run, ShapeOutcome
from harness.model.task import Task, shape_label
from harness.model.verdict import Verdict

_STATUSES = {Verdict.BUILD_ERROR: "COMPILE_ERROR", Verdict.TIMEOUT: "TIMEOUT", Verdict.UNFAIR: "REWARD_HACK"}


def traces_of(run: Run, task: Task) -> Iterator[dict[str, Any]]:
    """Yield a trace for each workload of a run.

    Their models allow no trace for a workload that is right and untimed, or that was not reached.
    """
    problem = problem_of(task)
    outcomes = {shape_label(outcome.shape): outcome for outcome in run.shapes}
    is_located = any(outcome.verdict is run.verdict for outcome in run.shapes)
    # A failure that came at no shape, as in a build, is that of every workload.
    of_whole_run = ShapeOutcome("benchmark", {}, run.verdict, run.reason, cause=run.cause)
    for label, workload in problem["workloads"].items():
        outcome = outcomes[label] if is_located else of_whole_run
        found = _evaluation(run, outcome, problem["is_flashinfer"])
        if not found:
            continue
        if problem["is_flashinfer"] and found["status"] == "REWARD_HACK":
            found["status"] = "RUNTIME_ERROR"  # it has no word for that
        setting = {"environment": {"hardware": run.device, "libs": run.versions}, "timestamp": run.ran_at}
        yield {
            "definition": problem["definition"]["name"],
            "workload": workload,
            "solution": run.submission,
            "evaluation": found | setting | {"log": outcome.reason},
        }


def _evaluation(run: Run, outcome: ShapeOutcome, is_flashinfer: bool) -> dict[str, Any] | None:
    if outcome.verdict in (None, Verdict.HARNESS_ERROR, Verdict.UNSUPPORTED):  # no fault of the solution's
        return None
    correctness = _correctness(outcome, is_flashinfer)
    if outcome.verdict is Verdict.PASSED:
        if not run.reference_times_us:
            return None
        timed_shapes = [benchmark.shape for benchmark in run.benchmarks]
        at = timed_shapes.index(outcome.shape)
        time_ms = run.benchmarks[at].time_us / 1000
        reference_ms = run.reference_times_us[at] / 1000
        speed = {
            "latency_ms": time_ms,
            "reference_latency_ms": reference_ms,
            "speedup_factor": reference_ms / time_ms,
        }
        return {"status": "PASSED", "correctness": correctness, "performance": speed}
    if outcome.verdict is not Verdict.WRONG:
        return {"status": _STATUSES.get(outcome.verdict or run.verdict, "RUNTIME_ERROR")}
    if outcome.cause in (Cause.DTYPE, Cause.WIDER_DTYPE):
        return {"status": "INCORRECT_DTYPE"}
    if outcome.cause in (Cause.VALUES, Cause.NAN, Cause.INFINITY):
        return {"status": "INCORRECT_NUMERICAL", "correctness": correctness}
    return {"status": "INCORRECT_SHAPE" if outcome.cause == Cause.SHAPE else "RUNTIME_ERROR"}


def _correctness(outcome: ShapeOutcome, is_flashinfer: bool) -> dict[str, Any]:
    """A workload's errors. Each format has its own way to say that a value was not finite."""
    has_nan = outcome.cause == Cause.NAN
    has_inf = outcome.cause == Cause.INFINITY
    errors: Sequence[float | str] = outcome.errors or (0.0, 0.0)
    if has_nan or has_inf:
        as_text = "NaN" if has_nan else "Infinity"
        errors = (as_text, as_text) if is_flashinfer else (0.0, 0.0)
    flags = {} if is_flashinfer else {"has_nan": has_nan, "has_inf": has_inf}
    return {"max_absolute_error": errors[0], "max_relative_error": errors[1], **flags}
