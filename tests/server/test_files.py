"""A served competition's files stay private, and none is lost in silence."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from harness.common.errors import MachineError, UsageError
from tests.server.site import assert_refused, csv_rows, in_hours, local, running_site
from tests.store.test_sharing import git
from tests.support import ROOT, wait_for


def staged(clone):
    git(clone, "add", "-A")
    return set(git(clone, "diff", "--cached", "--name-only").split())


@pytest.mark.parametrize("users_own", [None, "*.png\n"])
def test_git_stages_nothing_of_a_server_or_of_its_backup(tmp_path, users_own):
    git(tmp_path, "init")
    shutil.copy(ROOT / ".gitignore", tmp_path)
    if users_own:
        (tmp_path / "results").mkdir()
        (tmp_path / "results" / ".gitignore").write_text(users_own)
    with running_site(tmp_path) as site:
        site.judged("ann", "# passed 10\nsecret = 1")
        assert local(tmp_path, "backup", tmp_path / "backup")[0] == 0
        local(tmp_path, "leaderboard")
        for as_in_the_guide in ("class.csv", "results/server/links.csv"):
            (tmp_path / as_in_the_guide).write_text("private")
        assert staged(tmp_path) == {".gitignore"}
    for folder in (tmp_path, tmp_path / "backup"):
        assert (folder / "results").stat().st_mode & 0o077 == 0


def test_a_server_goes_on_from_a_backup_and_no_other_results_are_written_over(tmp_path):
    backup = tmp_path / "backup"
    with running_site(tmp_path) as site:
        site.judged("ann", "# passed 10")
        local(tmp_path, "backup", backup)
        site.organise("queue", action="pause")
        waiting = site.submit("bob", "# passed 5")
        assert local(tmp_path, "backup", backup)[0] == 0
    with running_site(backup) as site:
        site.organise("queue", action="resume")
        site.result("bob", waiting)
        assert site.board() == [("bob", 5), ("ann", 10)]
    code, said = local(tmp_path, "backup", backup)
    assert code == 2 and "would be lost" in said


def test_lost_records_are_restored_from_the_queue(tmp_path):
    with running_site(tmp_path) as site:
        site.judged("ann", "# passed 10")
        site.server.store.runs_file.unlink()
        site.judged("bob", "# passed 20")
        assert site.board() == [("ann", 10), ("bob", 20)]
    (tmp_path / "results" / "runs.jsonl").unlink()
    assert "restored" in local(tmp_path, "leaderboard")[1]
    assert [row["author"] for row in csv_rows(tmp_path)] == ["ann", "bob"]


@pytest.mark.parametrize("name", ["server", "queue.sqlite", "rules.json"])
def test_what_is_deleted_while_serving_is_written_again(tmp_path, name):
    path = tmp_path / "results" / name
    with running_site(tmp_path) as site:
        site.organise("rules", title="Cup")
        site.organise("queue", action="pause")
        tokens = site.tokens
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
        id = site.submit("ann", "# passed 10")
    with running_site(tmp_path) as site:
        assert tokens.keys() == {person.name for person in site.server.accounts.all()}
        site.organise("queue", action="resume")
        assert (site.result("ann", id)["verdict"], site.server.rules.title) == ("passed", "Cup")


def test_a_backup_that_is_being_served_is_not_written_over(tmp_path):
    local(tmp_path, "invite", "ann")
    local(tmp_path, "backup", tmp_path / "backup")
    with running_site(tmp_path / "backup"):
        assert local(tmp_path, "backup", tmp_path / "backup")[0] == 2


def test_results_that_are_deleted_while_serving_come_back_private_with_every_decision(tmp_path, eager):
    git(tmp_path, "init")
    with running_site(tmp_path) as site:
        site.judged("bob", "# passed 20")
        site.organise("entry", id=site.judged("ann", "# passed 10")["id"], action="disqualify", reason="x")
        (tmp_path / "results").rename(tmp_path / ".git" / "gone")
        wait_for((tmp_path / "results" / ".server.lock").exists)
        assert site.board() == [("bob", 20)] and staged(tmp_path) <= {"leaderboard.csv"}
        with pytest.raises(UsageError, match="another server"), running_site(tmp_path):
            pass


def test_results_that_lose_their_rules_and_accounts_do_not_become_public(tmp_path):
    local(tmp_path, "invite", "ann")
    shutil.rmtree(tmp_path / "results" / "server")
    (tmp_path / "results" / "rules.json").unlink()
    code, said = local(tmp_path, "leaderboard")
    assert code == 3 and "rules.json is missing" in said


@pytest.mark.parametrize("fields", ['"freeze": ""', '"disqualified": null', '"most_waiting": "x"', '"x": 1'])
def test_rules_that_were_edited_badly_are_named(tmp_path, fields):
    local(tmp_path, "invite", "ann")
    (tmp_path / "results" / "rules.json").write_text(f'{{"format": 1, {fields}}}')
    code, said = local(tmp_path, "leaderboard")
    assert code == 3 and "rules.json is damaged" in said


def test_no_source_is_published_before_the_opening(site):
    site.organise("rules", opens=in_hours(1), sources_public="true")
    id = site.judged("olga", "# passed 1")["id"]
    assert [site.get(who, f"/api/entries/{id}/source").status_code for who in (None, "ann")] == [401, 403]


def test_a_queue_that_is_emptied_while_serving_acknowledges_nothing(site):
    site.server.queue.database.path.write_bytes(b"")
    assert_refused(site.upload("ann", "# passed 10"), 503, "results/queue.sqlite")


@pytest.mark.parametrize("name", ["server/server.sqlite", "queue.sqlite", "rules.json"])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_lost_file_starts_no_new_competition(tmp_path, name, is_deleted):
    local(tmp_path, "invite", "ann")
    path = tmp_path / "results" / name
    path.write_bytes(b"")
    if is_deleted:
        path.unlink()
    with pytest.raises(MachineError, match=name), running_site(tmp_path):
        pass
    code, said = local(tmp_path, "invite", "bob")
    assert code == 3 and name in said


def test_no_database_has_a_write_ahead_log_which_a_network_file_system_cannot_hold(site):
    site.judged("ann", "# passed 10")
    for path in (site.server.store.accounts_file, site.server.queue.database.path):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA journal_mode").fetchone() != ("wal",)
