"""Where a run's time went."""

import typing

import pytest

from harness.common import phases
from tests.support import ROOT, assert_verdict, entry


def test_each_second_counts_once_for_the_innermost_phase(monkeypatch):
    now = [0]
    monkeypatch.setattr(phases.time, "monotonic", lambda: now[0])
    with phases.recording() as seconds:
        now[0] += 1
        with pytest.raises(KeyError), phases.phase("checks"):
            now[0] += 2
            with phases.phase("inputs"):
                now[0] += 4
            with phases.phase("validation"), phases.phase("inputs"):
                now[0] += 8
            now[0] += 16
            raise KeyError
        now[0] += 32
    with phases.phase("inputs"):
        now[0] += 64
    assert seconds == {"setup": 33, "checks": 18, "inputs": 4, "validation": 8}


def test_a_run_keeps_its_phases_whatever_its_verdict(bench):
    run = bench.run(entry("return ref_kernel(data)", "time.sleep(0.3)"))
    assert_verdict(run, "passed")
    assert run.phases_s["import"] >= 0.3 and {"inputs", "reference", "samples", "rounds"} < {*run.phases_s}
    assert sum(run.phases_s.values()) == pytest.approx(run.duration_s, abs=0.02)
    crashed = bench.run(entry("time.sleep(0.3); 1 / 0"))
    assert crashed.phases_s["first_calls"] >= 0.3 and "samples" not in crashed.phases_s


def test_the_manual_explains_every_phase():
    manual = (ROOT / "docs" / "records.md").read_text().partition("### Phases")[2].partition("\n## ")[0]
    assert [name for name in typing.get_args(phases.Phase) if f"`{name}`" not in manual] == []
