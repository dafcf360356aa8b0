"""Work that must grow in step with its input. It is counted in steps of SQLite and Python, not timed."""

import dataclasses
import sqlite3
import sys
from contextlib import closing

import pytest

from harness.model.job import Devices, Options
from harness.server.accounts import Accounts, Invitation
from harness.service.suite import judge_suite
from tests import kernelbench
from tests.server.site import StandInService
from tests.support import ROOT


@pytest.fixture
def cost_of(monkeypatch):
    steps = [0]
    connect = sqlite3.connect

    def count(*_):
        steps[0] += 1

    def counting_connect(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(count, 1)
        return connection

    def cost_of(work):
        before = steps[0]
        sys.setprofile(count)
        try:
            work()
        finally:
            sys.setprofile(None)
        return steps[0] - before

    monkeypatch.setattr(sqlite3, "connect", counting_connect)
    return cost_of


def test_inviting_people_in_teams(tmp_path, cost_of):
    def cost(count):
        service, _ = StandInService.open(ROOT, tmp_path / str(count), None, None, Devices(), print)
        invitations = [Invitation(f"person {number}", f"team {number // 2}") for number in range(count)]
        with closing(service), closing(Accounts(service.store, service.queue)) as accounts:
            return cost_of(lambda: accounts.invite(invitations))

    assert cost(400) < 4.4 * cost(100)


def test_going_on_with_a_suite(tmp_path, cost_of):
    def cost(count):
        folder = tmp_path / str(count)
        (folder / "model").mkdir(parents=True)
        for number in range(1, count + 1):
            kernelbench.write_problem(folder / "level1", f"{number}_Product")
            (folder / "model" / f"level_1_problem_{number}_sample_0_kernel.py").write_text("# wrong")
        service, _ = StandInService.open(ROOT, folder, None, folder / "level1", Devices(), lambda event: None)
        service.after_judging = lambda run: dataclasses.replace(run, original_verdict=run.verdict)
        judged = []
        with closing(service):
            judge_suite(service, folder / "model", Options(), judged.append)
            steps = cost_of(lambda: judge_suite(service, folder / "model", Options(), judged.append))
        assert len(judged) == count
        return steps

    assert cost(120) < 4.2 * cost(30)
