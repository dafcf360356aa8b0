"""A record from before `cause` is given the one that its reason states."""

import json

import pytest

from harness.store.records import parse_run
from tests.support import record


@pytest.mark.parametrize(
    ("verdict", "reason", "cause"),
    [
        ("passed", "", ""),
        (
            "wrong",
            "call 1: 3 of 8 elements of the result are wrong; the worst is [2]: got 1, expected 2",
            "values",
        ),
        ("wrong", "call 1: the result has dtype float32; expected float16", "wider-dtype"),
        ("wrong", "call 1: the result has dtype int8; expected float16", "dtype"),
        ("wrong", "the task's check says: the result has dtype float32; expected float16", "task-check"),
        ("unfair", "it claims 1 µs (rule: no time under the device's physical floor)", "under-floor"),
        ("crashed", "a kernel faulted on the GPU: an illegal memory access", "gpu-fault"),
        ("timeout", "it took longer than 600 s to import and compile (--build-timeout)", "build-timeout"),
        ("unsupported", "the task t cannot be judged: it needs a GPU", "unsupported-task"),
        ("harness-error", "the task t is broken: at n=8, its reference raises", "broken-task"),
    ],
)
def test_it_keeps_its_meaning(verdict, reason, cause):
    fields = record().to_json() | {"verdict": verdict, "reason": reason}
    del fields["cause"]
    assert parse_run(json.dumps(fields).encode()).cause == cause


def test_a_cause_on_record_stands_whatever_the_reason_says():
    fields = record().to_json() | {"verdict": "wrong", "reason": "it has shape [1]", "cause": "values"}
    assert parse_run(json.dumps(fields).encode()).cause == "values"
