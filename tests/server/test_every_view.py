"""The terminal, the CSV, the page, pandas and `rerank` go by the site's rules."""

import dataclasses
import json
import re

import pytest

import harness
from benchmarks.served import Uploader
from harness.common import clock
from harness.formats.competition import read_competition
from harness.model.job import Devices, Options
from harness.model.verdict import Verdict
from harness.server.accounts import Invitation
from harness.service.rejudge import rerank
from tests.problems import task_code, write_task
from tests.server.site import (
    GEMV,
    StandInService,
    assert_refused,
    csv_rows,
    in_hours,
    local,
    real_server,
    running_site,
)
from tests.support import ROOT, in_folder, json_lines, record, store_of, wait_for


@pytest.fixture
def under_rules(site):
    """ann's best is not her latest, bob is disqualified, and red, with an extension, submits in a freeze."""
    for who, source in (("ann", "# passed 10"), ("ann", "# passed 30"), ("bob", "# passed 1")):
        site.judged(who, source)
    site.organise("people", name="bob", action="disqualify", reason="copied")
    site.organise("rules", deadline=clock.now())
    site.organise("people", name="red", action="extend", until=in_hours(1))
    site.judged("cy", "# passed 20")
    site.organise("rules", freeze=clock.now())
    site.judged("cy", "# passed 5")
    return site


def test_local_views_show_the_public_board(under_rules, tmp_path):
    public = [("ann", 10), ("red", 20)]
    assert under_rules.board() == public
    rows = [*map(json.loads, local(tmp_path, "leaderboard", "--json")[1].splitlines())]
    assert [(row["author"], row["score_us"]) for row in rows] == public
    assert [(row["author"], float(row["score_us"])) for row in csv_rows(tmp_path)] == public
    assert [*harness.load_board(tmp_path)[["author", "score_us"]].itertuples(index=False)] == public
    local(tmp_path, "report")
    for view in (local(tmp_path, "leaderboard")[1], (tmp_path / "report.html").read_text()):
        assert "Frozen" in view and "bob" not in view and view.index("ann/") < view.index("red/")


def test_a_decision_reaches_the_csv_with_no_command(under_rules, tmp_path):
    under_rules.organise("rules", freeze="")
    wait_for(lambda: (tmp_path / "leaderboard.csv").exists() and csv_rows(tmp_path)[:1])
    wait_for(lambda: csv_rows(tmp_path)[0]["author"] == "red", 20)


def test_rerank_times_the_real_leaders_and_the_frozen_board_does_not_show_it(under_rules, tmp_path):
    service, _ = StandInService.open(ROOT, tmp_path, None, None, Devices(), print)
    service.after_judging = lambda run: dataclasses.replace(run, score_us=run.score_us + 1)
    runs = [it.run for it in rerank(service, None, 5, 2, Options())]
    assert sorted((run.author, run.score_us) for run in runs) == [("ann", 11)] * 2 + [("red", 6)] * 2
    assert under_rules.board() == [("ann", 10), ("red", 20)]
    assert under_rules.board("olga") == [("red", 6), ("ann", 11)]


def test_ignoring_the_deadline_changes_only_what_is_shown(tmp_path):
    home = write_task(tmp_path, task_code("rand(n)", "data"), deadline="2026-02-01T00:00:00Z")
    fingerprint = read_competition(home).task_versions["t"].fingerprints["cuda"]
    late = {"submitted_at": "2026-03-01T00:00:00+00:00"}
    store = store_of(
        record(name, task="t", fingerprint=fingerprint, **it) for name, it in (("a", {}), ("b", late))
    )
    printed = local(store.folder, "leaderboard", "--ignore-deadline", "--json", home=home)[1]
    assert len(printed.splitlines()) == 2
    assert [row["submission"] for row in csv_rows(store.folder)] == ["a"]


def test_saving_a_page_that_was_opened_earlier_changes_only_what_was_edited(site):
    site.organise("rules", deadline="2031-03-01T18:00+01:00")
    page = site.get("olga", "/organiser/rules").text.partition('id="rules"')[2].partition("</form>")[0]
    form = dict(re.findall(r'<input [^>]*?name="(\w+)"[^>]*? value="([^"]*)"', page))
    # As a browser sends them.
    form |= {"sources_public": "false", "deadline": form["deadline"].removesuffix(":00"), "title": "Cup"}
    site.organise(
        "rules", freeze=clock.now(), most_waiting=3, deadline="2032-01-01T00:00", sources_public="true"
    )
    meanwhile = site.server.rules
    site.request("olga", "POST", "/organiser/rules", data=form)
    assert site.server.rules == dataclasses.replace(meanwhile, title="Cup")


@pytest.mark.parametrize(
    ("decision", "phrase"),
    [
        ({"action": "extend", "until": in_hours(2)}, "extension"),
        ({"action": "disqualify", "reason": "x"}, "disq"),
    ],
)
def test_joining_a_team_drops_no_decision(site, decision, phrase):
    site.organise("rules", deadline=in_hours(1))
    site.organise("people", name="ann", **decision)
    with pytest.raises(harness.UsageError, match=phrase):
        site.invite(Invitation("ann", "red"))
    site.organise("people", name="red", **decision)
    site.invite(Invitation("ann", "red"))
    assert site.server.accounts.named("ann").team == "red"


def test_no_view_that_is_published_has_a_task_that_has_not_opened(site, tmp_path):
    site.judged("ann", "# passed 10")
    site.judged("bob", "# passed 5", task="nvfp4_gemm")
    site.organise("task", task="nvfp4_gemm", opens=in_hours(1))
    assert "Left out until the opening: nvfp4_gemm" in local(tmp_path, "report")[1]
    page = (tmp_path / "report.html").read_text()
    assert GEMV in page and "nvfp4_gemm" not in page
    assert [row["task"] for row in csv_rows(tmp_path)] == [GEMV]
    with pytest.warns(match="until the opening"):
        assert [*harness.load_board(tmp_path).task] == [GEMV]


def test_a_task_reaches_the_csv_as_it_opens(site, tmp_path, monkeypatch):
    site.judged("ann", "# passed 10")
    local(tmp_path, "leaderboard")
    site.organise("task", task=GEMV, opens=in_hours(1))
    wait_for(lambda: not csv_rows(tmp_path))
    later = in_hours(2)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert [row["author"] for row in wait_for(lambda: csv_rows(tmp_path))] == ["ann"]


def test_history_leaves_out_the_runs_that_were_replaced(site, tmp_path):
    outcomes = iter([{"verdict": Verdict.WRONG, "score_us": None}, {"score_us": 30.0}, {"score_us": 10.0}])
    site.service.after_judging = lambda run: dataclasses.replace(run, **next(outcomes))
    id = site.judged("ann", "# passed 1")["id"]
    for _ in range(2):
        site.organise("entry", id=id, action="retry")
        site.result("ann", id)
    site.organise("entry", id=id, action="disqualify", reason="copied")
    standing = json.loads(local(tmp_path, "history", "entry", "--author=ann", "--json")[1])
    assert (standing["verdict"], standing["score_us"]) == ("passed", 10)


def test_undoing_a_withdrawal_lifts_no_disqualification(site, tmp_path):
    id = site.judged("ann", "# passed 10")["id"]
    site.organise("entry", id=id, action="disqualify", reason="copied")
    code, printed = local(tmp_path, "withdraw", "entry", "--author=ann", "--undo")
    assert (code, "is disqualified (copied)" in printed, site.board()) == (2, True, [])


def test_a_look_from_another_folder_empties_no_csv(tmp_path):
    contest = tmp_path / "contest"
    contest.mkdir()
    write_task(contest, task_code("rand(n)", "data + 1"))
    with running_site(contest, home=contest) as site:
        site.judged("ann", "# passed 10")
    local(contest, "backup", tmp_path / "backup", home=contest)
    assert [
        row["author"] for row in json_lines(in_folder(tmp_path, "leaderboard", "--out=contest", "--json"))
    ] == ["ann"]
    assert "no such task here" in local(contest, "leaderboard")[1]
    assert [row["author"] for row in csv_rows(contest)] == ["ann"]
    with pytest.warns(match="no such task here"):
        assert harness.load_board(tmp_path / "backup").empty


def test_results_are_not_served_or_exported_without_their_tasks(tmp_path):
    write_task(tmp_path, task_code("rand(n)", "data + 1"))
    with running_site(tmp_path, home=tmp_path) as site:
        site.organise("queue", action="pause")
        id = site.submit("ann", "# passed 10")
    code, printed = local(tmp_path, "serve", "--partial-sandbox", "--port=0")
    assert code == 2 and "no such task here" in printed
    with running_site(tmp_path) as site:
        site.organise("queue", action="resume")
        assert site.result("ann", id)["state"] == "failed"
        assert_refused(site.get("olga", "/api/export.csv"), 409, "not being served")
    with running_site(tmp_path, home=tmp_path) as site:
        site.settle()
        assert site.exported()["ann"]["status"] == "ranked"


def test_a_server_for_one_task_has_no_other(tmp_path):
    [person] = json_lines(in_folder(tmp_path, "invite", "ann", "--json"))
    with real_server(tmp_path, f"--task={GEMV}", "--device=cpu") as (_, url):
        client = Uploader(url, person["token"])
        assert [task["task"] for task in client.get("tasks")] == [GEMV]
        with pytest.raises(harness.UsageError, match="no task"):
            client.submit("a.py", b"x = 1", task="nvfp4_gemm")
        with pytest.raises(harness.UsageError, match="nvfp4_gemm"):
            client.submit("a.py", b"#!POPCORN leaderboard nvfp4_gemm\nx = 1")
