"""Bad luck never costs an upload its place, and results are called final only if they are."""

import dataclasses
import functools

import pytest

from harness.common import clock
from harness.common.errors import JudgeLost, UsageError
from harness.model.job import Devices, Options
from harness.model.verdict import Verdict
from harness.service.rejudge import rerank
from harness.submission.read import submission_from_text
from tests.problems import task_code, write_task
from tests.server.site import GEMV, StandInService, assert_refused, in_hours, running_site
from tests.support import ROOT, wait_for

CODE = task_code("rand(n)", "data + 1")


def lose_judge(run):
    raise JudgeLost("it died")


def disturb(run):
    return dataclasses.replace(run, disturbed="the GPU was shared")


def break_task(run):
    return dataclasses.replace(
        run, verdict=Verdict.HARNESS_ERROR, reason="x", cause="broken-task", score_us=None
    )


def slow_machine(run):
    return dataclasses.replace(run, control_us=tuple(2 * time_us for time_us in run.control_us))


def refuse(run):
    return dataclasses.replace(run, verdict=Verdict.WRONG, reason="x", score_us=None)


def slow_down(run):
    return dataclasses.replace(run, score_us=run.score_us and 5 * run.score_us)


def leave_alone(run):
    return None


MISFORTUNES = [lose_judge, disturb, break_task, slow_machine]


def unlucky_upload(site, misfortune):
    """ann's upload meets a misfortune at every try. Then the deadline passes, and that is mended."""
    for source in ("# passed 20", "# passed 21"):
        site.judged("bob", source)
    site.service.after_judging = misfortune
    upload = site.judged("ann", "# passed 10")
    site.organise("rules", deadline=clock.now())
    assert site.board() == [("bob", 20)] and "submit it again" not in str(upload)
    assert_refused(site.get("olga", "/api/export.csv"), 409, "no verdict counts for ann/entry")
    site.service.after_judging = leave_alone
    return upload


def assert_counts(site, upload):
    site.settle()
    assert site.result("ann", upload["id"])["run"]["submitted_at"] == upload["submitted_at"]
    assert site.board() == [("ann", 10), ("bob", 20)]
    row = site.exported()["ann"]
    assert (row["points"], row[f"{GEMV} last_verdict"], row["reason"]) == ("100.0", "passed", "")


@pytest.mark.parametrize("misfortune", MISFORTUNES)
@pytest.mark.parametrize("remedy", ["time", "retry", "rejudge", "finalise", "rerank"])
def test_an_unlucky_upload_is_judged_again_with_its_first_time(site, tmp_path, request, misfortune, remedy):
    upload = unlucky_upload(site, misfortune)
    if remedy == "time":
        request.getfixturevalue("eager")
    elif remedy == "retry":
        site.organise("entry", id=upload["id"], action="retry")
    elif remedy == "rerank":
        service, _ = StandInService.open(ROOT, tmp_path, None, None, Devices(), print)
        assert next(rerank(service, None, 1, 1, Options())).run.author == "ann"
    else:
        site.organise("queue", action=remedy, task=GEMV)
    assert_counts(site, upload)


@pytest.mark.parametrize("misfortune", MISFORTUNES)
def test_so_it_is_at_a_restart(tmp_path, misfortune):
    with running_site(tmp_path) as site:
        upload = unlucky_upload(site, misfortune)
    with running_site(tmp_path) as site:
        assert_counts(site, upload)


def test_a_time_that_stays_disturbed_is_not_given_and_the_author_is_told_what_follows(site):
    site.service.after_judging = disturb
    upload = site.judged("ann", "# passed 10")
    assert (upload["verdict"], upload["score_us"], upload["run"]["benchmarks"]) == ("passed", None, [])
    assert "will be judged again" in upload["standing"]
    row = site.exported(provisional=True)["ann"]
    assert "no fault of its own" in row["reason"] and row[f"{GEMV} last_verdict"] == "disturbed"


def test_a_new_verdict_replaces_the_old_but_bad_luck_does_not(site):
    id = site.judged("ann", "# passed 10")["id"]
    for outcome, board in ((break_task, [("ann", 10)]), (refuse, []), (leave_alone, [("ann", 10)])):
        site.service.after_judging = outcome
        site.organise("entry", id=id, action="retry")
        site.result("ann", id)
        assert site.board() == board


def test_an_upload_that_is_judged_again_cannot_be_cancelled_and_takes_no_room_in_the_limits(site):
    id = site.judged("ann", "# passed 10")["id"]
    site.organise("rules", most_waiting=1)
    site.organise("queue", action="pause")
    site.organise("entry", id=id, action="retry")
    assert_refused(site.request("ann", "DELETE", f"/api/entries/{id}"), 409, "judged again")
    assert site.upload("ann", "# passed 9").status_code == 202


def test_after_a_corrected_reference_the_export_waits_and_has_the_verdict_that_counts(tmp_path):
    with running_site(tmp_path, write_task(tmp_path, CODE), after_judging=refuse) as site:
        assert site.judged("ann", "# passed 10")["verdict"] == "wrong"
        site.organise("queue", action="pause")
    with running_site(tmp_path, write_task(tmp_path, task_code("rand(n)", "data + 2"))) as site:
        assert_refused(site.get("olga", "/api/export.csv"), 409, "1 run is waiting")
        assert "provisional" in site.exported(provisional=True)["ann"]["reason"]
        site.organise("queue", action="resume")
        site.settle()
        row = site.exported()["ann"]
        assert (row["rank"], row["t last_verdict"], row["t attempts"]) == ("1", "passed", "1")


def test_with_a_broken_driver_the_queue_waits_for_the_gpu(tmp_path, eager):
    class BrokenDriver(StandInService):
        is_mended = False

        @functools.cached_property
        def executor(self):
            if self.devices.name == "cuda" and not self.is_mended:
                raise UsageError("the driver is too old")
            if self.devices.name != "cuda":
                self.given_model, self.given_kind = "a CPU", "cpu"
            return StandInService.executor.func(self)

    with running_site(tmp_path) as site:
        card = site.server.device
    with running_site(tmp_path, kind=BrokenDriver) as site:
        upload = site.upload("ann", "# passed 10").json()
        assert (
            "paused" in upload["message"] and "the driver is too old" in site.get("olga", "/organiser").text
        )
        site.service.is_mended = True
        assert site.result("ann", upload["id"])["run"]["device"] == card


@pytest.mark.parametrize("fault", [refuse, slow_down])
@pytest.mark.parametrize("where", ["finals", "test", "rerank"])
def test_judging_a_task_again_undoes_a_fault_in_any_of_its_runs(site, tmp_path, fault, where):
    for who, source in (("ann", "# passed 10"), ("bob", "# passed 20")):
        site.judged(who, source)
    site.organise("rules", freeze=clock.now())
    site.service.after_judging = lambda run: run.author == "ann" and fault(run)
    if where == "finals":
        site.organise("queue", action="finalise")
        site.settle()
    elif where == "test":
        site.judged("ann", "# passed 10", mode="test")
    else:
        service, _ = StandInService.open(ROOT, tmp_path, None, None, Devices(), print)
        service.after_judging = site.service.after_judging
        assert [*rerank(service, None, 5, 3, Options())]
    site.service.after_judging = leave_alone
    site.organise("queue", action="rejudge", task=GEMV)
    site.settle()
    assert site.board("olga") == site.board() == [("ann", 10), ("bob", 20)]


def test_a_frozen_board_takes_a_corrected_verdict_from_before_the_freeze(site):
    site.service.after_judging = refuse
    id = site.judged("ann", "# passed 10")["id"]
    site.organise("rules", freeze=clock.now())
    site.service.after_judging = leave_alone
    site.organise("entry", id=id, action="retry")
    assert site.result("ann", id)["standing"].endswith("rank 1 of 1")


def test_a_version_that_another_run_found_wrong_is_told_so(site):
    site.judged("ann", "# passed 30", "slow.py")
    site.service.after_judging = refuse
    site.judged("ann", "# passed 10", mode="test")
    site.service.after_judging = leave_alone
    assert site.judged("ann", "# passed 10")["standing"].endswith("was wrong or unfair")


@pytest.mark.parametrize("misfortune", [lose_judge, disturb, break_task])
def test_bad_luck_takes_nothing_from_the_hourly_limit(site, misfortune):
    site.organise("rules", most_an_hour=1)
    site.service.after_judging = misfortune
    site.judged("ann", "# passed 10")
    assert site.upload("ann", "# passed 9").status_code == 202


def test_a_local_run_is_judged_again_after_a_change_of_task_too(tmp_path):
    with running_site(tmp_path, write_task(tmp_path, CODE)) as site:
        service, _ = StandInService.open(tmp_path, tmp_path, None, None, Devices(), print)
        submission = submission_from_text("# passed 10", service.competition, None, "local", "ann")
        assert [it.placing.row.rank for it in service.judge([submission], Options())] == [1]
    with running_site(tmp_path, write_task(tmp_path, CODE, hidden_tests=[{"n": 5}])) as site:
        site.settle()
        assert site.board(task="t") == [("ann", 10)]


def finalised(site):
    site.judged("ann", "# passed 10")
    site.organise("rules", deadline=clock.now())
    site.organise("queue", action="finalise")
    wait_for(lambda: site.server.finals.state == "finished")


def test_the_export_is_refused_during_the_finals(site):
    site.judged("ann", "# passed 10")
    site.organise("queue", action="pause")
    site.organise("queue", action="finalise")
    assert_refused(site.get("olga", "/api/export.csv"), 409, "not final")


@pytest.mark.parametrize("kind", ["cuda", "cpu"])
def test_finalising_is_not_finished_after_disturbed_runs(request, monkeypatch, kind):
    monkeypatch.setattr(StandInService, "given_kind", kind)
    site = request.getfixturevalue("site")
    site.judged("ann", "# passed 10")
    site.service.after_judging = disturb
    site.organise("queue", action="finalise")
    wait_for(lambda: len(site.records()) == 4 and "only 0 of its 3" in site.server.finals.state)
    site.service.after_judging = leave_alone
    site.organise("queue", action="finalise")
    wait_for(lambda: site.server.finals.state == "finished")


def test_nor_with_an_extension_open_or_a_new_leader(site):
    finalised(site)
    site.organise("people", name="bob", action="extend", until=in_hours(1))
    assert "bob may still submit" in site.server.finals.state
    site.service.after_judging = lambda run: site.server.drainer.pause(True)
    site.judged("bob", "# passed 5")
    site.organise("people", name="bob", action="extend", until=clock.now())
    assert site.server.finals.state != "finished"
    site.service.after_judging = leave_alone
    site.organise("queue", action="resume")
    wait_for(lambda: site.server.finals.state == "finished")
    assert [run["author"] for run in site.records()].count("bob") == 4


def test_someone_who_was_removed_keeps_no_extension_open(site):
    finalised(site)
    site.organise("people", name="bob", action="extend", until=in_hours(1))
    site.server.accounts.remove(["bob"])
    assert site.server.finals.state == "finished"


def test_nor_after_a_change_of_task(tmp_path):
    with running_site(tmp_path, write_task(tmp_path, CODE)) as site:
        finalised(site)
        site.organise("queue", action="pause")
    with running_site(tmp_path, write_task(tmp_path, CODE, hidden_tests=[{"n": 5}])) as site:
        assert site.server.finals.state == "under way"
        site.organise("queue", action="resume")
        wait_for(lambda: site.server.finals.state == "finished")
        assert site.server.publisher.live.boards["t"].rows[0].runs == 4


def test_nor_if_a_leaders_source_is_missing(site):
    upload = site.judged("ann", "# passed 10")
    (site.server.store.results / "sources" / f"{upload['run']['sha256']}.txt").unlink()
    assert site.service.stored(site.server.store.index.runs()[0])  # the queue has a copy
    site.server.queue.database.query("DELETE FROM sources")
    site.organise("queue", action="finalise")
    assert "its source is missing" in site.server.finals.state
