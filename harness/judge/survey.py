"""Learning what an entry returns, for a task whose own check decides what is acceptable.

It takes a worker of its own. The one that is timed needs room for the results before its entry is loaded,
since that is when a round's fixed cost can be measured.
"""

import math

import torch

from harness.competition.task import shape_label
from harness.judge.court import Court, Results
from harness.judge.examination import load, located
from harness.judge.findings import Findings
from harness.judge.locks import Progress
from harness.judge.process import explained, forged
from harness.transport.channel import Message
from harness.transport.layout import Described, Form
from harness.transport.tree import dtype_named, flatten, unflatten
from harness.verdict import Failure, Verdict

# The judge holds three copies of a result, and the entry a fourth.
_LARGEST_SHARE_OF_MEMORY = 0.25


def survey(court: Court, findings: Findings, progress: Progress) -> Results:
    court.reserve()
    load(court, progress)
    results = {}
    for stage, shapes in (("test", court.shapes.tests), ("benchmark", court.shapes.benchmarks)):
        for shape in (shape for shape in shapes if shape_label(shape) not in results):
            progress(f"a first call at {shape_label(shape)}")
            with located(f"at {stage} shape {shape_label(shape)}", findings):
                # Two cases, which shows inputs whose sizes change with the seed.
                shared, _ = court.bind(court.cases.make(shape, "layout"), court.calls)
                court.hand_over(court.cases.make(shape, "survey"), shared, 0)
                court.device.synchronize()
                try:
                    reply = court.worker.ask("survey", court.build)
                except Failure as failure:
                    raise explained(failure, court.worker.notes) from None
                results[shape_label(shape)] = _result(reply, court)
    return results


def _result(reply: Message, court: Court) -> Described:
    """Made again from its parts, so that it is sound whatever was sent."""
    try:
        stand_ins = [
            torch.empty_strided(shape, strides, dtype=dtype_named(dtype), device="meta")
            for dtype, shape, strides, *_ in reply["forms"]
        ]
        devices = {id(tensor): form[3] for tensor, form in zip(stand_ins, reply["forms"], strict=True)}
        skeleton, tensors = flatten(unflatten(reply["skeleton"], stand_ins))
        forms = [Form.of(tensor)._replace(device=devices[id(tensor)]) for tensor in tensors]
        elsewhere = {form.device for form in forms} - court.device.memory.keys()
    except (LookupError, TypeError, ValueError, RuntimeError):
        raise forged("a description that fits no result") from None
    if elsewhere:
        raise Failure(Verdict.WRONG, f"the result has a tensor on `{elsewhere.pop()}`")
    if (
        nbytes := sum(max(form.nbytes, math.prod(form.shape)) for form in forms)
    ) > _LARGEST_SHARE_OF_MEMORY * court.device.memory_bytes:
        problem = f"a result of {nbytes / 1e9:.3g} GB needs a device with four times that memory"
        raise Failure(Verdict.UNSUPPORTED, problem)
    return skeleton, forms
