"""Learning what an entry returns, for a task whose own check decides what is acceptable.

It takes a worker of its own. The one that is timed needs room for the results before its entry is loaded,
since that is when a round's fixed cost can be measured.
"""

import math

import torch

from harness.checking.context import Results, RunContext
from harness.judge.findings import Findings
from harness.judge.steps import load, located
from harness.launch.process import blame_missing_feature, tampering
from harness.locks import Progress
from harness.model.task import shape_label
from harness.model.verdict import Failure, Verdict
from harness.transport.channel import Message
from harness.transport.layout import Described, Form
from harness.transport.tree import dtype_named, flatten, unflatten

# The judge holds three copies of a result, and the entry a fourth.
_LARGEST_SHARE_OF_MEMORY = 0.25


def probe_outputs(context: RunContext, findings: Findings, progress: Progress) -> Results:
    """Call the entry once at each shape, and describe its results."""
    context.reserve()
    load(context, progress)
    results = {}
    for stage, shapes in (("test", context.shapes.tests), ("benchmark", context.shapes.benchmarks)):
        for shape in (shape for shape in shapes if shape_label(shape) not in results):
            progress(f"a first call at {shape_label(shape)}")
            with located(f"at {stage} shape {shape_label(shape)}", findings):
                # Two cases, which shows inputs whose sizes change with the seed.
                shared, _ = context.bind(context.cases.make(shape, "layout"), context.calls)
                context.hand_over(context.cases.make(shape, "probe_outputs"), shared, 0)
                context.device.synchronize()
                try:
                    reply = context.worker.ask("probe_outputs", context.build)
                except Failure as failure:
                    raise blame_missing_feature(failure, context.worker.notes) from None
                results[shape_label(shape)] = _result(reply, context)
    return results


def _result(reply: Message, context: RunContext) -> Described:
    """Rebuild the worker's description from its parts, so that it is sound whatever was sent."""
    try:
        stand_ins = [
            torch.empty_strided(shape, strides, dtype=dtype_named(dtype), device="meta")
            for dtype, shape, strides, *_ in reply["forms"]
        ]
        devices = {id(tensor): form[3] for tensor, form in zip(stand_ins, reply["forms"], strict=True)}
        skeleton, tensors = flatten(unflatten(reply["skeleton"], stand_ins))
        forms = [Form.of(tensor)._replace(device=devices[id(tensor)]) for tensor in tensors]
        elsewhere = {form.device for form in forms} - context.device.memory.keys()
    except (LookupError, TypeError, ValueError, RuntimeError):
        raise tampering("a description that fits no result") from None
    if elsewhere:
        raise Failure(Verdict.WRONG, f"the result has a tensor on `{elsewhere.pop()}`")
    if (
        nbytes := sum(max(form.nbytes, math.prod(form.shape)) for form in forms)
    ) > _LARGEST_SHARE_OF_MEMORY * context.device.memory_bytes:
        problem = f"a result of {nbytes / 1e9:.3g} GB needs a device with four times that memory"
        raise Failure(Verdict.UNSUPPORTED, problem)
    return skeleton, forms
