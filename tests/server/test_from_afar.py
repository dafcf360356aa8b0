"""`--server` and `Judge(server=)`: with the real judge, and with a stand-in for what needs a GPU."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest

import harness
from harness.cli.main import main
from harness.model.verdict import Failure, Verdict
from harness.tools.profiling.profile import Counters, Profile
from harness.tools.profiling.sanitize import Finding, Sanitized
from harness.tools.profiling.session import ToolOutcome
from tests import kernelbench
from tests.executors.test_ssh import LAPTOP
from tests.problems import task_code, write_task
from tests.server.site import GEMV, Judge, assert_refused, real_server
from tests.support import CUDA_ENTRY, RIGHT, entry, in_folder, installed, json_lines, running_with, wait_for
from tests.test_training import PROBLEM, hanging


def token_of(folder, *arguments):
    return json_lines(in_folder(folder, "invite", *arguments, "--json"))[0]["token"]


@pytest.fixture(scope="module")
def served(tmp_path_factory, private_folders):
    """A real server on the CPU: its address, a competitor's token, an organiser's, and its folder."""
    folder = tmp_path_factory.mktemp("served")
    write_task(folder, task_code("rand(n)", "data + 1"), hidden_tests=[{"n": 7717}])
    tokens = token_of(folder, "ann"), token_of(folder, "olga", "--organiser")
    with real_server(folder, "--device=cpu", "--accept-problems") as (_, url):
        yield url, *tokens, folder


def laptop_command(folder, link, *arguments):
    command = [sys.executable, "-c", LAPTOP, *arguments, f"--server={link}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **installed(folder)[1])


@pytest.mark.slow
def test_a_laptop_without_torch_or_the_tasks_goes_through_the_days_verbs(served, tmp_path):
    url, token, organisers, _ = served

    def laptop(*arguments, code=0, token=token):
        with laptop_command(tmp_path, f"{url}/sign-in#{token}", *arguments) as process:
            said = process.communicate()[0]
        assert process.returncode == code and "Traceback" not in said and "7717" not in said, said
        return said

    said = laptop("tasks", "t")
    assert "float32" in said and "hidden shapes" in said
    assert "kernelrank watch submissions/t/mine.py --server http" in laptop("new", "mine")
    with laptop_command(tmp_path, f"{url}/sign-in#{token}", "watch", "mine", "--json") as watch:
        runs = (json.loads(line) for line in watch.stdout if line.startswith("{"))
        assert next(runs)["rank"] == 1
        (tmp_path / "submissions/t/mine.py").write_text(entry("print('hello'); return data"))
        assert next(runs)["verdict"] == "wrong"
        watch.terminate()
    assert "█" in laptop("show") and laptop("show", "mine@2", "--log").startswith("hello")
    assert [it["verdict"] for it in map(json.loads, laptop("history", "mine", "--json").splitlines())] == [
        "passed",
        "wrong",
    ]
    (tmp_path / "right.py").write_text(RIGHT)
    assert "not ranked (--shape)" in laptop("run", "right.py", "--shape=n=9")
    assert "B is" in laptop("compare", "right.py", "mine@1", "--rounds=2")
    assert "1  ann/mine" in laptop("leaderboard")
    assert "has not allowed profiling" in laptop("profile", "right.py", code=2)
    assert "aten::add" in laptop("profile", "right.py", token=organisers)
    [trace] = tmp_path.glob("results/profiles/*.trace.json")
    assert json.loads(trace.read_text())["traceEvents"]
    assert not (tmp_path / "results" / "runs.jsonl").exists()


def test_a_judge_takes_problems_and_a_faulty_one_harms_no_other_call(served):
    url, token, organisers, folder = served
    reply = f"Here.\n```python\n{kernelbench.model_new()}```"
    spoiling = f"{PROBLEM}\ntorch.set_default_dtype(torch.float64)\nraise ValueError"
    patching = f"{PROBLEM}\ntorch.randn = torch.rand = None"
    items = [{"source": reply, "problem": problem} for problem in (spoiling, patching, PROBLEM)]
    with harness.Judge(server=url, token=organisers) as judge:
        *broken, right, empty = judge.run_many([*items, {"source": "", "problem": PROBLEM}], mode="test")
        assert [run.reward() for run in (*broken, right, empty)] == [None, None, 0.1, 0]
        assert right.fingerprint == ""
        assert "A product, and then" in judge.describe(problem=PROBLEM) and judge.log(right) == ""
    assert "problem-" not in (folder / "results" / "runs.jsonl").read_text()
    with harness.Judge(server=url, token=token) as judge:
        with pytest.raises(harness.UsageError, match="only an organiser"):
            judge.run(reply, problem=PROBLEM)
        run = judge.run(f"print('hello')\n{RIGHT}", mode="test")
        assert (run.verdict, run.author, judge.log(run)) == ("passed", "ann", "hello\n")


def test_cancelling_a_call_ends_its_run_on_the_server(served):
    source, marker = hanging()

    async def cancel(judge):
        call = asyncio.create_task(judge.arun(source, mode="test"))
        await asyncio.to_thread(wait_for, lambda: running_with(marker))
        call.cancel()
        await asyncio.to_thread(wait_for, lambda: not running_with(marker))
        return await judge.arun(RIGHT, mode="test")

    with harness.Judge(server=served[0], token=served[1]) as judge:
        assert asyncio.run(cancel(judge)).verdict == "passed"


@pytest.mark.slow
def test_a_server_that_is_killed_in_mid_run_loses_no_run_and_leaves_no_process(tmp_path):
    write_task(tmp_path, task_code("rand(n)", "data + 1"))
    token = token_of(tmp_path, "ann")
    marker = uuid.uuid4().hex
    (tmp_path / "slow.py").write_text(entry("return data + 1", f"os.system('sleep 2; echo {marker}')"))
    with real_server(tmp_path, "--device=cpu") as (server, url):
        laptop = laptop_command(tmp_path, f"{url}/sign-in#{token}", "run", "slow.py", "--mode=test")
        first = wait_for(lambda: running_with(marker))
        server.kill()
    with laptop, real_server(tmp_path, "--device=cpu", f"--port={url.rpartition(':')[2]}"):
        assert "passed ann/slow" in laptop.communicate()[0]
    assert len((tmp_path / "results" / "runs.jsonl").read_text().splitlines()) == 1
    assert not any(process.is_running() for process in first)


def call(site, who, **fields):
    body = {"key": uuid.uuid4().hex, "task": GEMV, "source": "# passed 5"} | fields
    return site.request(who, "POST", "/api/calls", json=body)


@pytest.fixture
def afar(site, capsys, monkeypatch, tmp_path):
    (folder := tmp_path / "laptop").mkdir()
    monkeypatch.chdir(folder)
    Path("mine.py").write_text("# passed 5")

    def command(*arguments, who="ann"):
        code = main([*arguments, f"--server={site.url}", f"--token={site.tokens[who]}"])
        return code, "".join(capsys.readouterr())

    return command


def test_the_organiser_decides_who_may_use_which_tool_and_reports_come_back(site, afar, monkeypatch):
    outcome = ToolOutcome(Path("/secret"), None, ["landlock", "seccomp"], "")
    finding = Finding("Invalid __global__ read", 1, "# passed 5", [])
    answers = {
        "profile": Profile(outcome, None, b"\xff\x00report", counters=[Counters("gemv", 2.5)]),
        "sanitize": Sanitized(outcome, Failure(Verdict.CRASHED, "it faulted"), 3, [finding], "the log", 2),
    }
    monkeypatch.setattr(Judge, "call", lambda self, method, *_: answers[method])
    for allowed in ("none", "traces"):
        site.organise("rules", profiling=allowed)
        assert "not allowed compute-sanitizer" in afar("sanitize", "mine.py")[1]
        assert "not allowed ncu" in afar("profile", "mine.py", "--ncu")[1]
        assert afar("profile", "mine.py")[0] == (2 if allowed == "none" else 0)
    site.organise("rules", profiling="all")
    code, said = afar("sanitize", "mine.py")
    assert code == 1 and "Invalid __global__ read" in said
    assert "gemv" in afar("profile", "mine.py", "--ncu")[1]
    assert [file.read_bytes() for file in Path().glob("results/profiles/*.ncu-rep")] == [b"\xff\x00report"]
    assert [file.read_text() for file in Path().glob("results/profiles/*.log")] == ["the log"]
    assert site.records() == [] and site.get("ann", "/api/entries").json() == []


@pytest.mark.parametrize(
    ("fields", "code", "phrase"),
    [
        ({"options": {"sandbox": []}}, 422, "sandbox"),
        ({"options": {"skip_tests": True}}, 400, "only with the mode `benchmark`"),
        ({"options": {"few_samples": True}}, 400, "only with the mode `benchmark`"),
        ({"options": {"shape": "m=1048576"}}, 400, "`m` is at most"),
        ({"options": {"shape": "m=7168,k=16384,l=8"}}, 400, "may not multiply to more"),
        ({"tool": "describe", "options": {"shape": "l=99999"}}, 400, "`l` is at most"),
        ({"tool": "check", "setting": "x"}, 400, "not a GPU target"),
        ({"source": "#" * 1_100_000}, 413, "1 MB"),
        ({"problem": PROBLEM}, 403, "only an organiser"),
    ],
)
def test_what_a_competitor_may_not_ask(site, fields, code, phrase):
    assert_refused(call(site, "ann", **fields), code, phrase)


def test_problems_need_the_flag_and_time_limits_can_only_be_lowered(site):
    assert_refused(call(site, "olga", problem=PROBLEM), 403, "--accept-problems")
    id = call(site, "ann", options={"run_limit_s": 9999, "build_limit_s": 5}).json()["id"]
    assert site.result("ann", id)["run"]["limits_s"] == [5, 120]


def test_the_versions_of_one_entry_reach_a_server_in_their_order(site):
    scores_us = [*range(1, 41)]
    with harness.Judge(server=site.url, token=site.tokens["bob"]) as judge:
        list(judge.run_many({"source": f"# passed {it}", "name": "mine"} for it in scores_us))
    assert [record["score_us"] for record in site.records()] == scores_us


def test_a_call_that_is_sent_twice_is_one_job_and_a_burst_waits(site, afar):
    assert len({call(site, "ann", key="samesame").json()["id"] for _ in range(2)}) == 1
    site.organise("rules", most_waiting=2)
    most = []
    site.service.after_judging = lambda run: most.append(site.server.queue.count("waiting"))
    with harness.Judge(server=site.url, token=site.tokens["bob"]) as judge:
        runs = [*judge.run_many(f"# passed {number}" for number in range(1, 7))]
    assert [run.score_us for run in runs] == [1, 2, 3, 4, 5, 6] and max(most) <= 3
    for number in range(5):
        Path(f"e{number}.py").write_text(f"# passed {number + 10}")
    code, said = afar("run", "e*.py", "--json")
    assert code == 0 and [json.loads(line)["score_us"] for line in said.splitlines() if line[0] == "{"] == [
        *range(10, 15)
    ]


def test_a_competitors_run_for_a_rank_is_judged_to_its_end(site):
    may_end = threading.Event()
    site.service.after_judging = lambda run: may_end.wait() and None
    id = call(site, "ann").json()["id"]
    wait_for(lambda: site.server.queue.get(id).state == "running")
    refusal = site.request("ann", "DELETE", f"/api/calls/{id}")
    may_end.set()
    assert_refused(refusal, 409, "running")


def test_others_runs_and_the_leaders_further_runs_stay_private(site, afar):
    bobs = site.judged("bob", "# passed 5\nbobs_secret = 1")["run"]["id"]
    afar("run", "mine.py")
    site.organise("queue", action="finalise")
    wait_for(lambda: len(site.records()) == 8)
    for arguments in (["show", bobs], ["show", "bob/entry"], ["history", "entry", "--author=bob"]):
        code, said = afar(*arguments)
        assert code == 2 and "bobs_secret" not in said
    assert len(json.loads(afar("history", "mine", "--json")[1])["run_ids"]) == 1
    assert json.loads(afar("show", "--json")[1])["fingerprint"] == ""
    assert "bobs_secret" in afar("show", "bob/entry", "--source", who="olga")[1]


def test_a_long_board_is_counted_whole_and_has_ones_own_row(site, afar):
    for who, score_us in (("bob", 1), ("cy", 2)):
        site.judged(who, f"# passed {score_us}")
    afar("run", "mine.py")
    said = afar("leaderboard", "--top=1")[1]
    assert "2 of 3 rows" in said and "ann/mine" in said and "red/" not in said


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["run"], "name the entries"),
        (["run", "mine.py", "--device=cpu"], "--device does not go"),
        (["run", "mine.py", "--author=bob"], "are ann's"),
    ],
)
def test_flags_that_a_server_cannot_follow_are_named(afar, arguments, phrase):
    code, said = afar(*arguments)
    assert code == 2 and phrase in said


def test_old_answers_are_forgotten_with_their_sources(site):
    queue = site.server.queue
    id = call(site, "ann", tool="describe").json()["id"]
    wait_for(lambda: queue.get(id).state == "done")
    queue.forget_answers("2000", most_bytes=10**6)
    assert queue.get(id)
    queue.forget_answers("2000", most_bytes=1)
    assert [queue.database.value(f"SELECT count(*) FROM {it}") for it in ("jobs", "answers", "sources")] == [
        0
    ] * 3


@pytest.mark.gpu
def test_the_profilers_and_the_sanitizer_work_through_a_server(tmp_path):
    link = f"/sign-in#{token_of(tmp_path, 'olga', '--organiser')}"
    verbs = {"trace.json": ["profile"], "": ["sanitize"], "ncu-rep": ["profile", "--ncu"]}
    with real_server(tmp_path) as (_, url):
        for suffix, verb in verbs.items():
            if "--ncu" in verb and not shutil.which("ncu"):
                continue
            done = in_folder(tmp_path, *verb, CUDA_ENTRY, "--shape=m=128,k=256,l=1", f"--server={url}{link}")
            assert done.returncode == 0, done.stdout + done.stderr
            assert list(tmp_path.glob(f"results/profiles/*{suffix}"))


@pytest.mark.parametrize("nested", ["1+" * 600, "1+" * 20_000, "-" * 100_000], ids=len)
def test_a_problem_that_is_nested_too_deeply_is_refused(site, nested):
    site.server.accepts_problems = True
    assert_refused(call(site, "olga", problem=f"{PROBLEM}\nassert {nested}1"), 400, "nested too deeply")
