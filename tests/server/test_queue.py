import dataclasses
import threading

import pytest

from harness.common import clock
from harness.common.errors import JudgeLost, MachineError, UsageError
from harness.model.verdict import Verdict
from harness.service import draining
from harness.store.queue import Queue
from tests.server.site import assert_refused, running_site
from tests.support import wait_for


def test_people_take_turns_and_each_is_told_their_true_place(site):
    site.organise("queue", action="pause")
    senders = ["ann", "ann", "ann", "cy", "di", "bob", "ann"]
    ids = [site.submit(who, f"# passed {10 + at}") for at, who in enumerate(senders)]
    told = {id: site.get("olga", f"/api/entries/{id}").json() for id in ids}
    assert "judging is paused" in told[ids[0]]["message"]
    site.organise("queue", action="resume")
    runs = {site.result("olga", id)["run"]["id"]: id for id in ids}
    assert [run["author"] for run in site.records()] == ["ann", "red", "bob", "ann", "red", "ann", "ann"]
    assert [told[runs[run["id"]]]["place"] for run in site.records()] == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("devices", [1, 3])
def test_200_waiting_entries_delay_another_person_by_one_run_a_device(tmp_path, devices):
    with running_site(tmp_path, devices=devices) as site:
        started, may_end = [], threading.Semaphore(0)
        site.service.after_judging = lambda run: (started.append(run.author), may_end.acquire(), None)[2]
        site.organise("rules", most_waiting=200, most_an_hour=1000)
        for number in range(200 + devices):
            site.server.submit(
                site.server.accounts.named("ann"),
                "a.py",
                b"# passed %d" % (number + 1),
                None,
                "test",
                clock.now(),
            )
        wait_for(lambda: len(started) == devices)
        assert site.upload("bob", "# passed 5").json()["place"] == 1
        may_end.release()
        wait_for(lambda: len(started) > devices)
        assert started == ["ann"] * devices + ["bob"]
        site.organise("queue", action="pause")
        may_end.release(devices)


def test_the_likely_wait_follows_from_the_runs_so_far(site):
    site.judged("ann", "# passed 5")
    site.server.drainer.durations_s.extend([60] * 50)
    site.service.after_judging = lambda run: may_end.wait() and None
    may_end = threading.Event()
    running = site.submit("ann", "# passed 6")
    wait_for(lambda: site.server.queue.get(running).state == "running")
    site.submit("ann", "# passed 7")
    last = site.upload("ann", "# passed 8").json()
    assert (last["place"], last["wait_s"]) == (2, 90) and "about 2 minutes" in last["message"]
    assert_refused(site.request("ann", "DELETE", f"/api/entries/{running}"), 409, "this is running")
    may_end.set()


def test_a_cancelled_entry_is_not_judged_and_a_teammate_may_cancel(site):
    site.organise("queue", action="pause")
    cancelled, kept = site.submit("cy", "# passed 5"), site.submit("cy", "# passed 6")
    assert site.request("di", "DELETE", f"/api/entries/{cancelled}").json()["state"] == "cancelled"
    site.organise("queue", action="resume")
    site.result("cy", kept)
    assert [run["score_us"] for run in site.records()] == [6]


def test_limits_are_for_a_team_together_and_say_what_to_do(site):
    site.organise("rules", most_waiting=1, most_an_hour=2)
    site.organise("queue", action="pause")
    first = site.submit("cy", "# passed 5")
    assert_refused(site.upload("di", "# passed 6"), 429, "cancel one, or wait")
    site.organise("queue", action="resume")
    site.result("cy", first)
    site.judged("di", "# wrong")
    assert_refused(site.upload("cy", "# passed 7"), 429, "you can submit again at 20")
    assert site.upload("ann", "# passed 7").status_code == 202


def test_a_harness_error_is_tried_again_and_costs_no_attempt(site):
    site.organise("rules", most_an_hour=1)
    tries = []
    site.service.after_judging = tries.append
    assert site.judged("ann", "# harness-error")["verdict"] == "harness-error"
    assert (len(tries), len(site.records())) == (3, 1)
    faults = iter([{"verdict": Verdict.HARNESS_ERROR, "reason": "oops"}, {"disturbed": "shared"}, {}])
    site.service.after_judging = lambda run: dataclasses.replace(run, **next(faults))
    assert site.judged("ann", "# passed 5")["standing"] == "score 5.00 µs; rank 1 of 1"
    assert len(site.records()) == 2


def test_an_entry_that_ends_every_judge_is_kept_for_an_organiser(site):
    def lose(run):
        raise JudgeLost("it died")

    site.service.after_judging = lose
    failed = site.judged("ann", "# passed 5")
    assert failed["state"] == "failed" and "it died" in failed["message"] and not site.records()
    site.service.after_judging = lambda run: None
    site.organise("entry", id=failed["id"], action="retry")
    assert site.result("ann", failed["id"])["run"]["submitted_at"] == failed["submitted_at"]


@pytest.mark.parametrize("step", ["before the record", "after the record"])
def test_a_failure_on_either_side_of_recording_leaves_one_record(site, monkeypatch, step):
    owner, name = (site.service, "add") if step == "before the record" else (Queue, "finish")
    works = getattr(owner, name)

    def fail_once(*_):
        monkeypatch.setattr(owner, name, works)
        raise MachineError("the disk is full")

    monkeypatch.setattr(draining, "_RESTART_AFTER_S", 0)
    monkeypatch.setattr(owner, name, fail_once)
    entry = site.judged("ann", "# passed 5")
    assert [run["id"] for run in site.records()] == [entry["run"]["id"]]
    assert any("the disk is full" in note for note in site.notes)


def test_a_restart_keeps_the_queue_and_a_second_server_is_refused(tmp_path):
    with running_site(tmp_path) as site:
        site.organise("queue", action="pause")
        ids = [site.submit("ann", f"# passed {score}") for score in (5, 6)]
        site.server.queue.take("")  # as if it was killed while judging
        with pytest.raises(UsageError, match="another server"), running_site(tmp_path):
            pass
    with running_site(tmp_path) as site:
        assert site.server.drainer.is_paused
        site.organise("queue", action="resume")
        assert [site.result("ann", id)["score_us"] for id in ids] == [5, 6]
        assert len(site.records()) == 2
    assert "ann" in (tmp_path / "leaderboard.csv").read_text()


def test_a_backup_whose_records_are_newer_than_its_queue_records_nothing_twice(site):
    entry = site.judged("ann", "# passed 5")
    site.server.queue.update(entry["id"], state="waiting")
    site.server.drainer.wake()
    assert site.result("ann", entry["id"])["run"] == entry["run"] and len(site.records()) == 1
