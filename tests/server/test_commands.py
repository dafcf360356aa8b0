"""`serve` and `submit` as commands."""

import fcntl
import json
import os
import socket
import subprocess
import sys

import pytest

from benchmarks.served import Uploader
from harness.cli import serve
from harness.cli.main import main
from harness.formats.competition import read_competition
from harness.model.sandbox_layers import LAYERS, gaps
from harness.submission.read import read_submission
from tests.judge.test_entries import REAL, needs_real
from tests.problems import task_code, write_task
from tests.sandbox.machines import WITHOUT_NAMESPACES, can_switch_off
from tests.server.site import followed, real_server
from tests.support import ROOT, entry, in_folder, json_lines, wait_for


@pytest.fixture
def submit(site, capsys, monkeypatch):
    monkeypatch.setenv("KERNELRANK_SERVER", f"{site.url}/")
    monkeypatch.setenv("KERNELRANK_TOKEN", site.tokens["ann"])
    return lambda *arguments: (main(["submit", *map(str, arguments)]), *capsys.readouterr())


def test_submit_prints_the_run_and_the_board_and_imports_no_torch(site, tmp_path):
    site.judged("bob", "# passed 5")
    (tmp_path / "mine.py").write_text("# passed 20")
    code = "import sys; from harness.cli.main import main; assert main() == 0 and 'torch' not in sys.modules"
    link = f"{site.url}/sign-in#{site.tokens['ann']}"
    command = [sys.executable, "-c", code, "submit", tmp_path / "mine.py", "--server", link, "--token", link]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    for phrase in ("passed ann/mine", "Time µs", "score 20.00 µs; rank 2 of 2", "1  bob/entry", "S1: m="):
        assert phrase in said


def test_submit_sends_the_version_that_a_local_run_would_judge(site, submit, tmp_path):
    (folder := tmp_path / "nvfp4_gemm" / "someone" / "tiled").mkdir(parents=True)
    (folder / "submission.py").write_text("# passed 5\nimport helper, reference\ncustom_kernel = 1\n")
    for name in ("helper.py", "reference.py", "unused.py"):
        (folder / name).write_text("x = 1\n")
    code, said, _ = submit(folder, "--json")
    run, local = json.loads(said), read_submission(folder / "submission.py", read_competition(ROOT))
    assert (code, run["rank"], run["author"]) == (0, 1, "ann")
    assert (run["task"], run["submission"], run["sha256"]) == ("nvfp4_gemm", local.name, local.sha256)


def test_submit_exits_as_a_local_run_does_and_explains_a_refusal(site, submit, tmp_path):
    (file := tmp_path / "mine.py").write_text("# wrong \x1b[2J")
    code, said, _ = submit(file)
    assert code == 1 and "wrong \\x1b[2J" in said
    assert "/entries/2" in submit(file, "--no-wait")[1]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for flag, code, phrase in (
            ("--token=kr_0", 2, "not known here"),
            ("--token=é", 2, "no token"),
            ("--task=gemv", 2, "the tasks are"),
            ("--server=localhost", 2, "http://"),
            (f"--server={site.url}/elsewhere/too", 2, "is not the address of a kernelrank server"),
            (f"--server=http://127.0.0.1:{closed.getsockname()[1]}", 3, "cannot reach"),
        ):
            ended = submit(file, flag)
            assert (ended[0], phrase in ended[2]) == (code, True), ended


def test_serve_refuses_to_start_without_the_sandbox_or_its_port(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(serve.signal, "signal", lambda *_: None)
    monkeypatch.setattr(serve, "available_layers", lambda: ["seccomp", "namespaces"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["serve", f"--out={tmp_path}", f"--port={taken.getsockname()[1]}"]
        assert main(arguments) == 2
        refusal = capsys.readouterr().err
        assert "--partial-sandbox" in refusal and "seccomp=unconfined" in refusal
        assert main([*arguments, "--partial-sandbox"]) == 2
    said = capsys.readouterr().err
    assert "no landlock" in said and "already in use" in said


@pytest.mark.parametrize(
    ("under", "layers"),
    [((), LAYERS), pytest.param(WITHOUT_NAMESPACES, ("landlock", "seccomp"), marks=can_switch_off)],
    ids=["as the machine is", "no namespaces"],
)
def test_an_entry_reaches_neither_the_server_nor_its_files_and_outlives_a_kill(tmp_path, under, layers):
    machine = {"under": under, "strict": bool(under)}
    write_task(tmp_path, task_code("rand(n)", "data + 1"))
    [invited] = json_lines(in_folder(tmp_path, "invite", "ann", "--json"))
    with real_server(tmp_path, "--device=cpu", **machine) as (process, url):
        port = int(url.rpartition(":")[2])
        tries = f"""
        import socket
        database = {str(tmp_path / "results/server/server.sqlite")!r}
        for attempt in (lambda: socket.create_connection(("127.0.0.1", {port})), lambda: open(database)):
            try:
                attempt()
            except OSError:
                continue
            raise RuntimeError("reached it")
        """
        client = Uploader(url, invited["token"])
        sent = client.submit("prying.py", entry("return ref_kernel(data)", tries).encode(), mode="test")
        process.kill()
    with real_server(tmp_path, "--device=cpu", f"--port={port}", **machine) as (process, _):
        run = followed(client, sent)["run"]
    assert process.returncode == 0 and (tmp_path / "results" / "runs.jsonl").read_text().count("\n") == 1
    if gaps(run["sandbox"]):
        pytest.skip(f"this kernel has only {run['sandbox']}")
    assert set(run["sandbox"]) <= set(layers)
    assert (run["verdict"], run["submitted_at"]) == ("passed", sent["submitted_at"]), run["reason"]


def test_judging_goes_on_when_nobody_reads_what_the_server_prints(tmp_path):
    [invited] = json_lines(in_folder(tmp_path, "invite", "olga", "--organiser", "--json"))
    command = [
        sys.executable,
        "-m",
        "benchmarks.stand_in",
        "serve",
        "--port=0",
        "--json",
        "--partial-sandbox",
    ]
    with subprocess.Popen([*command, f"--out={tmp_path}"], cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)  # less than two records
            client = Uploader(json.loads(process.stdout.readline())["url"], invited["token"])
            sent = [client.submit("mine.py", f"# passed {time_us}".encode()) for time_us in range(1, 5)]
            wait_for(lambda: all(client.get(f"entries/{it['id']}")["state"] == "done" for it in sent), 30)
        finally:
            process.terminate()
        assert sorted(json.loads(line)["score_us"] for line in process.stdout) == [1, 2, 3, 4]


@pytest.mark.gpu
def test_two_judges_take_turns_on_a_backlog_and_each_entry_gets_its_own_verdict(tmp_path):
    if len(os.sched_getaffinity(0)) < 4:
        pytest.skip("a second judge needs four cores")
    write_task(tmp_path, task_code("rand(n)", "data * 2"))
    [invited] = json_lines(in_folder(tmp_path, "invite", "olga", "--organiser", "--json"))
    factors = [3 if number % 4 == 0 else 2 for number in range(32)]
    with real_server(tmp_path) as (_, url):
        client = Uploader(url, invited["token"])
        client.organise("rules", most_waiting=len(factors))
        sent = [
            client.submit(f"entry{number}.py", entry(f"return data * {factor}").encode())
            for number, factor in enumerate(factors)
        ]
        runs = [followed(client, it)["run"] for it in sent]
    print([(run["event_pair_us"], run["score_us"], "waiting" in run["phases_s"]) for run in runs])
    assert [run["verdict"] for run in runs] == ["passed" if factor == 2 else "wrong" for factor in factors]
    assert all(run["score_us"] and not run["disturbed"] for run in runs if run["verdict"] == "passed")
    assert any("waiting" in run["phases_s"] for run in runs)


@needs_real
@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_real_entries_get_the_verdicts_that_they_get_locally(tmp_path):
    files = [file for file in sorted(REAL.iterdir()) if ".diff" not in file.name]
    local = {
        run["submission"]: run
        for run in json_lines(in_folder(tmp_path, "run", *files, "--author=ann", "--json"))
    }
    [invited] = json_lines(in_folder(tmp_path, "invite", "ann", "--json"))
    with real_server(tmp_path) as (_, url):
        client = Uploader(url, invited["token"])
        for file in files:
            run = followed(client, client.submit(file.name, file.read_bytes()))["run"]
            same = ("task", "sha256", "verdict", "emulated")
            assert [run[key] for key in same] == [local[file.stem][key] for key in same], run["reason"]
