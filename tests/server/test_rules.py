import dataclasses

from benchmarks.stand_in import shipped_run
from harness.common import clock
from harness.model.run import Attachments
from harness.model.verdict import Verdict
from harness.server.accounts import Invitation
from tests.problems import task_code, write_task
from tests.server.site import GEMV, assert_refused, in_hours, running_site
from tests.support import json_lines, kernelrank, wait_for


def test_each_authors_best_version_counts_once(site):
    site.judged("ann", "# passed 30", "first.py")
    site.judged("ann", "# passed 10", "second.py")
    slower = site.judged("ann", "# passed 20", "second.py")
    assert slower["standing"] == "score 20.00 µs; the board keeps your best, second: 10.00 µs, rank 1 of 1"
    site.judged("cy", "# passed 15")
    site.judged("di", "# passed 14", "other.py")
    site.judged("bob", "# passed 1", mode="benchmark")
    assert "organisers take no rank" in site.judged("olga", "# passed 2")["standing"]
    assert site.board() == [("ann", 10), ("red", 14)]
    steps = site.server.publisher.live.boards[GEMV].milestones
    assert [(it.submission, it.score_us) for it in steps] == [("first", 30), ("second", 10)]


def test_the_author_is_the_tokens(site):
    entry = site.judged("ann", "# passed 5", "../submissions/nvfp4_gemm/bob/x.py", author="bob")
    assert (entry["run"]["author"], entry["name"], entry["task"], entry["run"]["path"]) == (
        "ann",
        "x",
        GEMV,
        "x.py",
    )


def test_local_commands_and_the_server_share_their_results(site):
    site.judged("ann", "# passed 10")
    site.judged("ann", "# passed 20")
    rows = json_lines(kernelrank("leaderboard", "--json", "--out", site.server.store.folder))
    assert [(row["author"], row["score_us"]) for row in rows] == [("ann", 10)]
    for id, author, score_us in (("a", "", 1.0), ("b", "visitor", 12.0)):
        run = dataclasses.replace(shipped_run(), id=id, author=author, submission="local", score_us=score_us)
        site.service.add(run, Attachments("", "", []))
    wait_for(lambda: "visitor" in site.get(None, f"/tasks/{GEMV}").text)
    assert site.board() == [("ann", 10), ("visitor", 12)]
    assert "To beat: <bdi>local</bdi>, 1.00 µs" in site.get(None, f"/tasks/{GEMV}").text


def test_nothing_is_shown_or_taken_before_the_opening(site):
    site.organise("rules", opens=in_hours(1))
    assert_refused(site.upload("ann", "# passed 5"), 403, "opens at")
    for path in ("", "/starters/pytorch", "/files/reference.py"):
        assert_refused(site.get("ann", f"/tasks/{GEMV}{path}"), 403, "opens at")
    for path in ("/", "/api/tasks", "/leaderboards", "/entries", "/api/overall", "/gpus/x"):
        assert GEMV not in site.get("ann", path).text
    assert site.judged("olga", "# passed 5")["verdict"] == "passed"
    site.organise("rules", opens="")
    assert site.upload("ann", "# passed 5").status_code == 202


def test_the_time_of_submission_decides_and_an_extension_is_for_one_team(site):
    site.organise("queue", action="pause")
    on_time = site.submit("ann", "# passed 10")
    site.organise("rules", deadline=clock.now())
    site.organise("queue", action="resume")
    assert site.result("ann", on_time)["standing"].endswith("rank 1 of 1")
    assert_refused(site.upload("cy", "# passed 5"), 400, "the deadline of nvfp4_gemv was")
    site.organise("people", name="DI", action="extend", until=in_hours(1))
    late = site.judged("cy", "# passed 5")
    assert_refused(site.upload("bob", "# passed 5"), 400, "deadline")
    assert site.board() == [("red", 5), ("ann", 10)]
    site.organise("people", name="red", action="unextend")
    assert site.board() == [("ann", 10)]
    assert site.result("cy", late["id"])["standing"].count("not ranked: it is late")


def test_a_frozen_board_hides_later_entries_from_all_but_organisers(site):
    site.judged("ann", "# passed 10")
    site.organise("rules", freeze=clock.now())
    assert "board is frozen" in site.judged("bob", "# passed 7.77")["standing"]
    assert site.board() == site.board("bob") == [("ann", 10)]
    for path in ("/", f"/tasks/{GEMV}", "/api/overall"):
        assert "bob" not in site.get("ann", path).text and "7.77" not in site.get("ann", path).text
    assert site.board("olga") == [("bob", 7.77), ("ann", 10)] and site.exported()["bob"]["rank"] == "1"
    site.organise("rules", freeze="")
    assert site.board() == [("bob", 7.77), ("ann", 10)]


def test_a_ban_stops_entries_and_disqualifying_takes_them_off(site):
    site.judged("ann", "# passed 10")
    site.judged("cy", "# passed 12")
    site.organise("people", name="ann", action="ban", reason="spam")
    site.organise("people", name="di", action="disqualify", reason="copied")
    assert_refused(site.upload("ann", "# passed 9"), 403, "banned, so this entry was not taken: spam")
    assert_refused(site.upload("cy", "# passed 9"), 403, "copied")
    assert site.board() == [("ann", 10)]
    site.organise("people", name="ann", action="unban")
    site.organise("people", name="cy", action="reinstate")
    site.judged("ann", "# passed 9")
    assert site.board() == [("ann", 9), ("red", 12)]
    no_reason = site.request("olga", "POST", "/organiser/people", data={"name": "ann", "action": "ban"})
    assert_refused(no_reason, 400, "give a reason")


def test_a_disqualified_version_cannot_come_back_under_another_name(site):
    site.judged("ann", "# passed 10")
    ids = [site.judged("ann", "# passed 1", name)["id"] for name in ("a.py", "b.py")]
    site.organise("entry", id=ids[0], action="disqualify", reason="it caches")
    assert site.board() == [("ann", 10)]
    assert site.result("ann", ids[1])["standing"].endswith("disqualified: it caches")
    assert site.exported()["ann"]["reason"] == "a is disqualified: it caches"
    assert_refused(site.upload("ann", "# passed 1", "c.py"), 403, "it caches")
    site.organise("entry", id=ids[0], action="reinstate")
    assert site.board() == [("ann", 1)]


def test_finalising_times_the_leaders_in_turns_until_no_lucky_run_stands(site):
    for who, source in (("ann", "# passed 5"), ("ann", "# passed 6"), ("bob", "# passed 8")):
        site.judged(who, source)
    site.organise("rules", deadline=clock.now())
    site.service.after_judging = lambda run: run.author == "ann" and dataclasses.replace(run, score_us=9.0)
    site.organise("queue", action="finalise")
    wait_for(lambda: site.server.finals.state == "finished")
    assert [run["author"] for run in site.records()[3:]] == [
        "ann",
        "bob",
        "bob",
        "ann",
        "ann",
        "bob",
        *["ann"] * 3,
    ]
    assert site.board() == [("bob", 8), ("ann", 9)]
    assert site.exported()["ann"][f"{GEMV} attempts"] == "2"


def test_the_export_has_everyone_and_the_standings_over_all_tasks(site):
    site.invite(Invitation("Zoë", email="zoe@example.org"), Invitation("eve"))
    for who, source, task in (
        ("ann", "# passed 10", GEMV),
        ("cy", "# passed 20", GEMV),
        ("di", "# passed 40", "nvfp4_gemm"),
        ("bob", "# wrong", GEMV),
        ("eve", "# passed 1", GEMV),
    ):
        site.judged(who, source, task=task)
    site.organise("people", name="eve", action="disqualify", reason="copied")
    rows = site.exported()
    assert {name: (row["status"], row["rank"], row["points"]) for name, row in rows.items()} == {
        "ann": ("ranked", "2", "100.0"),
        "bob": ("not ranked", "", "0"),
        "cy": ("ranked", "1", "150.0"),
        "di": ("ranked", "1", "150.0"),
        "eve": ("disqualified", "", "0"),
        "olga": ("organiser", "", "0"),
        "Zoë": ("never submitted", "", "0"),
    }
    assert (rows["bob"][f"{GEMV} last_verdict"], rows["eve"]["reason"]) == ("wrong", "copied")
    assert [place["author"] for place in site.get(None, "/api/overall").json()] == ["red", "ann"]


def test_a_form_changes_only_the_rules_that_it_names(site):
    site.organise("rules", title="Cup", deadline="2031-03-01T18:00+01:00", most_waiting=3)
    site.organise("rules", opens="2031-01-01T09:00")
    rules = site.server.rules
    assert (rules.title, rules.most_waiting, rules.deadline.isoformat(), rules.opens.isoformat()) == (
        *("Cup", 3, "2031-03-01T18:00:00+01:00", "2031-01-01T09:00:00+00:00"),
    )
    for fields, phrase in (
        ({"dedline": "2032-01-01"}, "no others"),
        ({"opens": "tomorrow"}, "not a time"),
        ({"opens": "2032-01-01"}, "after the opening"),
    ):
        assert_refused(site.request("olga", "POST", "/organiser/rules", data=fields), 400, phrase)
    assert site.server.rules == rules


def test_a_large_board_has_pages_and_can_be_searched(site):
    for number in range(60):
        run = dataclasses.replace(
            shipped_run(), id=f"r{number}", author=f"Who{number}x", score_us=10.0 + number
        )
        site.service.add(run, Attachments("", "", []))
    site.server.publisher.refresh()
    for path, name in (("/", "<bdi>Who{}x</bdi></th>"), (f"/tasks/{GEMV}", '"name"><bdi>Who{}x/')):
        for query, shown in (({}, range(50)), ({"page": 2}, range(50, 60)), ({"q": " who57 "}, [57])):
            text = site.get(None, path, params=query).text
            assert [number for number in range(60) if name.format(number) in text] == [*shown]


def test_one_source_under_many_names_is_one_version(site):
    changes = iter([{}, {"score_us": 10.0}, {}, {"verdict": Verdict.WRONG, "score_us": None}])
    site.service.after_judging = lambda run: dataclasses.replace(run, **next(changes))
    for number in range(3):
        site.judged("ann", "# passed 20", f"entry ({number}).py")
    assert site.board() == [("ann", 20)]
    site.judged("ann", "# passed 20", "last.py")
    assert site.board() == []


def test_the_finals_are_the_organisers_and_a_frozen_board_gives_nothing_away(site):
    site.judged("ann", "# passed 10")
    site.organise("rules", freeze=clock.now(), sources_public="true")
    later = site.judged("bob", "# passed 5")["id"]
    wrong = {"verdict": Verdict.WRONG, "score_us": None}
    site.service.after_judging = lambda run: run.author == "ann" and dataclasses.replace(run, **wrong)
    site.organise("queue", action="pause")
    site.organise("queue", action="finalise")
    for entry in wait_for(lambda: site.server.queue.where("state = 'waiting'")):
        for method in ("GET", "DELETE"):
            assert site.request(entry.author, method, f"/api/entries/{entry.id}").status_code == 403
    site.organise("queue", action="resume")
    wait_for(lambda: site.server.finals.state == "finished")
    assert (site.board(), site.board("olga")) == ([("ann", 10)], [("bob", 5)])
    assert site.get("ann", f"/api/entries/{later}").status_code == 403
    assert site.result("ann", site.get("ann", "/api/entries").json()[0]["id"])["verdict"] == "wrong"
    assert site.exported()["ann"]["reason"].startswith("entry was wrong when judged again")


def test_a_changed_tasks_board_fills_up_again_even_after_the_deadline(tmp_path):
    code = task_code("rand(n)", "data + 1")
    with running_site(tmp_path, write_task(tmp_path, code)) as site:
        for source in ("# passed 10", "# passed 20", "# passed 10"):
            site.judged("ann", source)
        site.organise("rules", deadline=clock.now())
    for _ in range(2):
        with running_site(tmp_path, write_task(tmp_path, code, hidden_tests=[{"n": 5}])) as site:
            wait_for(
                lambda: (
                    site.board(task="t") == [("ann", 10)]
                    and not site.server.queue.count("waiting", "running")
                )
            )
            assert len(site.records()) == 3 + 3


def test_an_extension_that_would_do_nothing_is_refused(site):
    for until, phrase in (("", "until when"), (in_hours(1), "nothing to extend")):
        form = {"name": "ann", "action": "extend", "until": until}
        assert_refused(site.request("olga", "POST", "/organiser/people", data=form), 400, phrase)
