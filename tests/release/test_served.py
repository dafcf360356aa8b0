"""The results of a server of f4ce6ad, which was killed.

Its boards are frozen, its deadline has passed, and two uploads wait. One team has an extension, one person is
banned, another is disqualified, and so is one version. A local batch of two was killed after its first run.
"""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import filelock
import pytest

import harness
from harness.common import clock
from harness.service import batches
from harness.store.queue import Queue
from harness.store.store import Store
from tests.server.site import StandInService, assert_refused, csv_rows, local, running_site
from tests.support import in_folder, json_lines

RELEASE = Path(__file__).with_name("f4ce6ad")
SITE = json.loads((RELEASE / "site.json").read_bytes())


@pytest.fixture
def contest(tmp_path):
    return shutil.copytree(RELEASE / "contest", tmp_path / "contest")


def as_before(new_items, old_items):
    return [{key: new[key] for key in old} for new, old in zip(new_items, old_items, strict=True)]


def test_local_commands_show_what_its_site_showed(contest):
    rows = json_lines(in_folder(contest, "leaderboard", "--json"))
    shown = [{key: it for key, it in row.items() if key != "tied"} for row in SITE["public"]["rows"]]
    assert as_before(rows, shown) == shown
    assert [row["author"] for row in csv_rows(contest)] == ["Ann", "Red"]
    runs = harness.load_runs(contest)
    assert [*runs["id"]] == SITE["runs"] and [*runs["cause"][runs["verdict"] == "wrong"]] == ["values"]
    old_records = (RELEASE / "contest" / "results" / "runs.jsonl").read_bytes()
    assert Store(contest).runs_file.read_bytes() == old_records
    assert not (contest / "results" / "batches").exists()


def test_its_people_rules_and_queue_are_whole_and_the_waiting_entries_are_judged(contest, monkeypatch):
    class SameDevice(StandInService):
        given_model = SITE["public"]["device"]
        given_kind = "cpu"

    monkeypatch.setattr("tests.server.site.PEOPLE", [])
    with running_site(contest, contest, SameDevice) as site:
        site.tokens = SITE["tokens"] | {"olga": SITE["tokens"]["Olga"]}
        site.server.publisher.refresh()
        for who, old in ((None, SITE["public"]), ("olga", SITE["live"])):
            board = site.get(who, "/api/boards/scale").json()
            assert (
                board["frozen_at"] == old["frozen_at"]
                and as_before(board["rows"], old["rows"]) == old["rows"]
            )
        for who, entries in SITE["entries"].items():
            assert site.get(who, "/api/entries").json() == entries
        rules = site.server.rules
        assert (rules.title, rules.most_waiting, [*rules.extensions]) == ("Cup", 5, ["Red"])
        assert_refused(site.upload("Bob", "# passed 1"), 403, "spam")
        assert_refused(site.upload("Eve", "# passed 1"), 403, "copied")
        assert_refused(site.upload("Ann", "# passed 1"), 400, "deadline")
        assert site.result("Di", 6)["standing"].endswith("disqualified: it caches")
        assert "time.sleep(2e-3)" in site.get("Ann", "/api/entries/8/source").text
        site.organise("queue", action="resume")
        assert site.result("Ann", 8)["run"]["submitted_at"] == SITE["entries"]["Ann"][0]["submitted_at"]
        site.settle()
        assert len(site.records()) == len(SITE["runs"]) + 2


def test_its_unfinished_batch_keeps_its_times(contest):
    [file] = (contest / "results" / "batches").glob("*.json")
    times = json.loads(file.read_bytes())
    assert local(contest, "leaderboard", home=contest)[0] == 0
    assert {
        job.item: job.submitted_at for job in Queue(contest / "results").where("batch = ?", file.stem)
    } == times


def test_the_same_command_goes_on_with_such_a_batch(contest, cpu):
    """A batch is known by the folder that it was in, so this one is written here, as f4ce6ad would."""
    command = [contest, ["first", "second"], None, None, None, "leaderboard", None, None, True, "eager", None]
    second = contest / "submissions" / "scale" / "second.py"
    row = ["scale", "", "second"]
    sha256 = hashlib.sha256(second.read_bytes()).hexdigest()
    item = batches._digest([str(second.parent), "submissions/scale/second.py", row, sha256])
    name = batches._digest([command, cpu.judge.device.model])
    first_time = clock.now()
    (contest / "results" / "batches" / f"{name}.json").write_text(json.dumps({item: first_time}))
    runs = json_lines(in_folder(contest, "run", "first", "second", "--device=cpu", "--json"))
    assert runs[1]["submitted_at"] == first_time


def test_an_upload_takes_the_verdict_that_it_was_given_after_a_change_of_task(contest):
    columns = "author, task, name, path, task_from, sha256, mode, submitted_at"
    with closing(sqlite3.connect(contest / "results" / "server" / "server.sqlite")) as old, old:
        old.execute(
            f"""INSERT INTO entries (run_id, person, lane, state, verdict, {columns})
            SELECT 'later', '', ' stale', 'done', 'passed', {columns} FROM entries WHERE id = 5"""
        )
    local(contest, "leaderboard", home=contest)
    jobs = Queue(contest / "results").where("author = 'Bob'")
    assert [(job.id, job.run_id, job.verdict) for job in jobs] == [(5, "later", "passed")]


def test_an_upgrade_that_was_stopped_is_done_again(contest, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("harness.store.upgrade._KEEP_ONLY_ACCOUNTS", "stop here")
        assert local(contest, "leaderboard", home=contest)[0] == 3
    assert local(contest, "invite", "Zoe", home=contest)[0] == 0
    assert len(Queue(contest / "results").where("person != ''")) == 9


def test_nothing_is_upgraded_under_a_server_of_that_release(contest):
    with filelock.FileLock(contest / "results" / "server" / "lock"):
        code, said = local(contest, "leaderboard", home=contest)
    assert code == 2 and "stop it first" in said and not (contest / "results" / "rules.json").exists()
