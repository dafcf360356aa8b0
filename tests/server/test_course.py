"""Schedules, marks, the join link and copies."""

import dataclasses
import json
import re

import pytest
import yaml

from benchmarks.served import Uploader
from benchmarks.stand_in import shipped_run
from harness.common import clock
from harness.formats.competition import version_of
from harness.formats.native.code import SHARED_FILES
from harness.formats.native.hiding import without_code_of
from harness.formats.starters import starter, starters
from harness.model.refusal import Refusal
from harness.model.run import Attachments
from harness.model.task_rules import read_thresholds, typed_thresholds
from harness.model.verdict import Verdict
from harness.server.accounts import Invitation
from harness.submission.likeness import likeness_of
from tests.problems import task_code, write_task
from tests.server.site import GEMV, assert_refused, followed, in_hours, real_server
from tests.support import CUDA_ENTRY, ROOT, TASKS, entry, in_folder, json_lines, wait_for

GEMM = "nvfp4_gemm"


def points(site, task=GEMV):
    site.server.publisher.refresh()
    return {author: round(mark.points, 2) for author, mark in site.server.publisher.live.marks[task].items()}


def test_a_task_that_has_not_opened_shows_only_its_name(site):
    site.organise("task", task=GEMM, opens=in_hours(1))
    site.organise("rules", sources_public="true")
    solution = site.judged("olga", "# passed 5", task=GEMM)["id"]
    for path in ("", "/starters/pytorch", "/files/reference.py"):
        assert_refused(site.get("ann", f"/tasks/{GEMM}{path}"), 403, f"{GEMM} opens at")
    assert_refused(site.upload("ann", f"# passed 5\n#!POPCORN leaderboard {GEMM}"), 403, "opens at")
    assert site.get("ann", f"/api/entries/{solution}/source").status_code == 403
    for path in ("/api/tasks", "/api/competition", "/api/boards", "/leaderboards"):
        assert f'"{GEMM}"' not in site.get("ann", path).text
    assert "Opens at" in site.get("ann", "/").text and site.judged("ann", "# passed 5")["verdict"] == "passed"


def test_an_open_task_shows_none_of_the_code_of_one_that_has_not_opened(site):
    def shown():
        return "".join(site.get("ann", f"/tasks/{GEMV}/files/{name}").text for name in SHARED_FILES)

    site.organise("task", task="nvfp4_dual_gemm", opens=in_hours(1))
    assert "dual_gemm" not in shown() and "silu" not in shown()
    assert "def gemv(" in shown() and "def group_gemm(" in shown()
    site.organise("task", task="nvfp4_dual_gemm", opens=clock.now())
    assert (ROOT / "reference.py").read_text() in shown()


@pytest.mark.parametrize("name", TASKS)
def test_hiding_the_other_tasks_changes_no_fingerprint(competition, name):
    task = competition.task(name)
    others = [other for other in competition.tasks.values() if other is not task]
    alone = without_code_of(others, task, [])
    assert version_of(alone) == version_of(task)
    assert not any(f"def {other.generator}(" in alone.files["task.py"].decode() for other in others)


def test_an_entry_cannot_read_the_code_of_a_task_that_has_not_opened(tmp_path):
    write_task(tmp_path, task_code("rand(n)", "data + 1"))
    with (tmp_path / "reference.py").open("a") as file:
        file.write("\n# Next week: the secret\ndef secret(data):\n    return data * 2\nshorter = secret\n")
    first = yaml.safe_load((tmp_path / "tasks/t.yml").read_text())
    (tmp_path / "tasks/next.yml").write_text(yaml.safe_dump(first | {"reference": "secret"}))
    ann, organiser = (
        json_lines(in_folder(tmp_path, "invite", *it, "--json"))[0]["token"]
        for it in (["ann"], ["o", "--organiser"])
    )
    prying = entry("return data + 1", "assert 'secret' not in open('reference.py').read()")
    with real_server(tmp_path, "--device=cpu") as (_, url):
        client = Uploader(url, ann)

        def verdict(source):
            return followed(client, client.submit("prying.py", source.encode(), task="t"))["verdict"]

        assert verdict(prying) == "build-error"
        Uploader(url, organiser).organise("task", task="next", opens=in_hours(1))
        assert verdict(f"{prying}# again") == "passed"


def test_a_late_entry_takes_no_rank_costs_its_share_and_harms_nobody(site):
    site.judged("ann", "# passed 10")
    site.judged("bob", "# passed 40")
    site.organise("task", task=GEMV, deadline=clock.now(), late_hours=1, late_percent=20)
    assert "it is late" in site.judged("bob", "# passed 5")["standing"]
    site.judged("ann", "# passed 9")
    site.judged("cy", "# passed 20")
    assert site.board() == [("ann", 10), ("bob", 40)]
    assert points(site) == {"ann": 100, "bob": 80, "red": 40}
    assert "with the version that was on time" in site.get("bob", "/entries").text
    assert f"may still submit for {GEMV}" in site.exported()["ann"]["reason"]
    site.organise("task", task=GEMV, late_hours=0)
    assert points(site) == {"ann": 100, "bob": 25}
    assert "passed, but it is late" in site.exported()["cy"]["reason"]
    assert_refused(site.upload("bob", "# passed 1"), 400, "You can still practise")
    assert site.judged("bob", "# passed 1", mode="benchmark")["verdict"] == "passed"


def test_an_extension_for_one_task_leaves_the_others_closed(site):
    site.organise("rules", deadline=clock.now())
    site.organise("people", name="ann", action="extend", until=in_hours(1), task=GEMM)
    assert_refused(site.upload("ann", "# passed 5"), 400, "deadline")
    site.judged("ann", "# passed 5", task=GEMM)
    assert site.board(task=GEMM) == [("ann", 5)]
    site.organise("people", name="ann", action="unextend")
    assert site.board(task=GEMM) == []


def test_thresholds_of_time_and_of_speed_up(site):
    site.organise("task", task=GEMV, thresholds="right: 40, 0.05 ms = 70; 4x: 100")
    site.judged("ann", "# passed 50")
    site.judged("bob", "# passed 25")
    assert_refused(site.get("olga", "/api/export.csv"), 409, "`baseline` has no time")
    baseline = dataclasses.replace(shipped_run(), id="b", author="", submission="baseline", score_us=100.0)
    for run in (dataclasses.replace(baseline, id="a", sha256="0" * 64, score_us=15.0), baseline):
        site.service.add(run, Attachments("", "", []))
    site.service.after_judging = lambda run: dataclasses.replace(run, full_range=False)
    site.judged("cy", "# passed 1")
    assert points(site) == {"ann": 70, "bob": 100, "red": 20}
    assert site.exported()["bob"][f"{GEMV} points"] == "100.0"


def test_thresholds_are_read_as_typed_or_refused():
    assert (
        typed_thresholds(read_thresholds("2×:100\nRight = 40; 200 µs: 70.5;"))
        == "right: 40; 200 us: 70.5; 2x: 100"
    )
    for text in ("200: 70", "1,5x: 70", "fast"):
        with pytest.raises(Refusal, match="not a threshold"):
            read_thresholds(text)


def test_a_share_of_own_kernels_holds_for_earlier_entries_too(site):
    def judge(run):
        if run.author == "bob" and run.own_share is not None:
            return dataclasses.replace(
                run, verdict=Verdict.UNFAIR, own_share=0.1, min_own_share=0.5, score_us=None
            )

    site.service.after_judging = judge
    site.judged("ann", "# passed 10")
    site.judged("bob", "# passed 5")
    site.organise("task", task=GEMV, own_percent=50)
    site.settle()
    assert site.board() == [("ann", 10)] and "At least 50%" in site.get(None, f"/tasks/{GEMV}").text
    site.organise("task", task=GEMV, own_percent=0)
    site.settle()
    assert (
        site.board() == [("bob", 5), ("ann", 10)]
        and site.exported()["bob"][f"{GEMV} last_verdict"] == "passed"
    )


def test_a_share_that_is_lowered_during_a_run_holds_for_that_run(site):
    def judge(run):
        if not site.server.rules.of_task(GEMV).min_own_share > 0.6:
            return None
        site.organise("task", task=GEMV, own_percent=50)
        return dataclasses.replace(run, verdict=Verdict.UNFAIR, own_share=0.6, min_own_share=0.9)

    site.organise("task", task=GEMV, own_percent=90)
    site.service.after_judging = judge
    assert site.judged("ann", "# passed 10")["verdict"] == "passed"


def test_publishing_sources_publishes_no_reason_for_a_disqualification(site):
    id = site.judged("ann", "# passed 10")["id"]
    site.organise("rules", sources_public="true")
    site.organise("people", name="ann", action="disqualify", reason="case 14")
    assert [site.get(who, f"/entries/{id}").status_code for who in (None, "bob", "ann")] == [403, 403, 200]


def test_a_late_upload_is_called_late_during_a_freeze_too(site):
    site.organise("rules", freeze=clock.now())
    site.organise("task", task=GEMV, deadline=clock.now(), late_hours=1)
    site.judged("ann", "# passed 20")
    site.server.publisher.refresh()
    assert "it is late" in site.judged("ann", "# passed 10")["standing"]
    page = site.get("ann", f"/tasks/{GEMV}").text
    assert "submitted late" in page and "cost of being late" not in page


def test_a_person_comes_before_a_team_of_their_name(site):
    site.invite(Invitation("Kim", "blue"), Invitation("Lee", "Kim"))
    assert [*map(site.server.accounts.author_named, ("Kim", "Lee", "red"))] == ["blue", "Kim", "red"]


def test_a_zone_with_seconds_is_refused(site):
    answer = site.request("olga", "POST", "/organiser/rules", data={"deadline": "2099-03-01T18:00+01:00:30"})
    assert_refused(answer, 400, "seconds in its zone")


def test_a_cancelled_upload_fixes_no_name_and_uses_up_no_limit(site):
    site.organise("rules", most_an_hour=1)
    site.organise("queue", action="pause")
    site.request("ann", "DELETE", f"/api/entries/{site.submit('ann', '# passed 5', 'oops.py')}")
    site.organise("queue", action="resume")
    assert site.judged("ann", "# passed 5", "final.py")["name"] == "final"


def test_the_join_link_has_a_limit_gives_nobodys_name_away_and_can_be_closed(site):
    def link():
        return re.search(r"/join/[\w-]+", site.get("olga", "/organiser/people").text)[0]

    def join(name):
        return site.request(None, "POST", first, data={"name": name})

    site.organise("join", action="open", most=1)
    first = link()
    for name in ("ANN", "Red", "olga"):
        assert_refused(join(name), 409, "taken")
    site.tokens["new"] = re.search(r"kr_\w+", join("Newcomer").text)[0]
    site.http.cookies.clear()
    assert site.judged("new", "# passed 5")["author"] == "Newcomer"
    assert_refused(join("Second"), 403, "full")
    site.organise("join", action="close")
    assert_refused(join("Second"), 404, "closed")
    site.organise("join", action="open")
    assert link() != first and join("Second").status_code == 404


def test_a_copy_is_found_whatever_its_names_comments_and_layout():
    original = CUDA_ENTRY.read_text()
    disguised = re.sub(r"\bdata\b", "inputs", original).replace("CUDA", "KERNEL")
    disguised = re.sub(r"//[^\n]*", "/* mine */", disguised).replace(";\n", " ;\n\n") + "\n# The end.\n"
    head, _, last = disguised.rpartition("def custom_kernel")
    disguised = f"{head}def custom_kernel{last.replace('sfa', 'scales')}"
    assert likeness_of(disguised).code == likeness_of(original).code
    others = [file.read_text() for file in (ROOT / "submissions").rglob("*.py")]
    assert len({likeness_of(text).code for text in others if "__global__" in text}) == sum(
        "__global__" in it for it in others
    )
    assert likeness_of("def (").is_short


def test_starters_short_entries_and_ones_own_versions_are_no_copies(site):
    text = starter(site.server.competition.tasks[GEMV], "triton")
    for who in ("ann", "bob"):
        site.judged(who, text.replace("TILE = 64", "TILE = 128"))
        site.judged(who, "from reference import ref_kernel as custom_kernel")
    for who in ("cy", "di"):
        site.judged(who, f"{CUDA_ENTRY.read_text()}\n# {who}")
    assert site.server.copies.find() == ([], 0)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.timeout(1800)
def test_each_starter_goes_through_a_server_and_a_disturbed_run_spoils_no_result(tmp_path, competition):
    import torch

    tokens = [
        json_lines(in_folder(tmp_path, "invite", *it, "--json"))[0]["token"]
        for it in (["ann"], ["o", "--organiser"])
    ]
    with real_server(tmp_path) as (_, url):
        ann, organiser = (Uploader(url, token) for token in tokens)
        uploads = [
            ann.submit(f"{language}.py", starter(task, language).encode())
            for task in competition.tasks.values()
            for language in starters(task)
        ]
        for sent in uploads:
            assert followed(ann, sent)["verdict"] == "passed", sent
        sent = ann.submit("beside_others.py", CUDA_ENTRY.read_bytes(), task=GEMV)
        noise = torch.ones(8192, 8192, device="cuda")
        while ann.get(f"entries/{sent['id']}")["state"] in ("waiting", "running"):
            (noise @ noise).sum().item()
        del noise
        organiser.organise("queue", action="finalise")
        wait_for(lambda: "is finished" in organiser._http.get(f"{url}/organiser").text, 900)
        assert "ann,,,ranked," in organiser._http.get(f"{url}/api/export.csv").text
        assert ann.get(f"entries/{sent['id']}")["score_us"]
    assert any(
        json.loads(line)["disturbed"] for line in (tmp_path / "results/runs.jsonl").read_text().splitlines()
    )
