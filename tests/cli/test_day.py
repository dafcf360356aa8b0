"""A competitor's verbs, in the order that one meets them."""

import re
import subprocess

import pytest

from harness.cli.arguments import make_parser
from harness.formats.competition import copy_bundled
from tests.support import ROOT, TASKS, entry, in_folder, json_lines, kernelrank, shipped_store

VERBS = make_parser()._subparsers._group_actions[0].choices


@pytest.fixture
def home(tmp_path):
    copy_bundled(tmp_path)
    return tmp_path


@pytest.mark.parametrize("verb", VERBS)
def test_each_verb_has_an_example_that_parses(verb):
    example = VERBS[verb].epilog.removeprefix("example: kernelrank ").split()
    assert make_parser().parse_args([*example, "--json"]).verb == verb
    assert f"`{verb}" in (ROOT / "docs" / "cli.md").read_text()


@pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.alone
@pytest.mark.slow
def test_start_break_mend_compare_withdraw(home, kind):
    def say(*arguments, code=0):
        done = in_folder(home, *arguments)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    device = f"--device={kind}"
    file = home / json_lines(say("new", "mine", "--json"))[0]["file"]
    right = file.read_text()
    file.write_text(right + entry("c = first(data); c[64:96] = 0; return c", "first = custom_kernel"))
    broken = say("run", "mine", device, code=1).stdout
    assert f"{'·' * 32}{'█' * 16}{'·' * 16}" in broken
    shown = say("show", re.search(r"kernelrank show (\w+)", broken)[1]).stdout
    assert all(part in shown for part in ("█", "mine@1", "torch 2.", "import functools"))

    file.write_text(right)
    assert json_lines(say("run", "mine", device, "--json"))[0]["rank"] == 1
    assert "Distribution" in say("show").stdout
    assert say("show", "mine@2", "--source").stdout == right
    history = [(line["verdict"], line["rank"]) for line in json_lines(say("history", "mine", "--json"))]
    assert history == [("wrong", None), ("passed", 1)]

    assert "did not pass" in say("compare", "mine@1", "mine", device, code=1).stderr
    file.write_text(right + entry("return [first(data) for _ in range(12)][0]", "first = custom_kernel"))
    flags = [device, "--shape=m=128,k=256", "--fail-if-slower", "--json"]
    [found] = json_lines(say("compare", "mine@2", "mine", *flags, code=1))
    assert found["answer"] == "slower" and 1 < found["low"] < found["ratio"] < found["high"]
    assert found["shapes"][0]["shape"] == {"m": 128, "k": 256, "l": 1}

    records = (home / "results" / "runs.jsonl").read_bytes()
    say("withdraw", "mine")
    assert "mine" not in (home / "leaderboard.csv").read_text()
    assert "withdrawn" in say("show", "mine@2").stdout
    assert "rank 1" in say("withdraw", "mine@2", "--undo").stdout
    assert (home / "results" / "runs.jsonl").read_bytes() == records


@pytest.mark.slow
def test_a_shape_of_ones_own_neither_ranks_nor_unseats(tmp_path):
    file = tmp_path / "picky.py"
    file.write_text(entry("return ref_kernel(data) * (len(data[0]) != 384)"))
    flags = [file, "--device=cpu", "--out", tmp_path, "--json"]
    [first] = json_lines(kernelrank("run", *flags))
    [wrong] = json_lines(kernelrank("run", *flags, "--shape=m=384"))
    assert (wrong["verdict"], wrong["custom_shape"]["m"]) == ("wrong", 384)
    rows = json_lines(kernelrank("leaderboard", "--out", tmp_path, "--json"))
    assert [row["run_id"] for row in rows] == [first["id"]] * (not first["disturbed"])


def test_tasks_are_listed_and_shown_with_their_tensors():
    assert {task["task"] for task in json_lines(kernelrank("tasks", "--json"))} == set(TASKS)
    [task] = json_lines(kernelrank("tasks", "nvfp4_gemm", "--shape=m=128,n=256,k=512", "--json"))
    tensors = {tensor["name"]: tensor for tensor in task["tensors"]}
    assert (tensors["b"]["shape"], tensors["b"]["strides"]) == ([256, 256, 1], [256, 1, 65536])
    assert [name for name, tensor in tensors.items() if tensor["writable"]] == ["c"]
    assert "data[1][0][1]" in kernelrank("tasks", "nvfp4_group_gemm").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["new", "baseline"], "there already"),
        (["new", "x", "--language=cobol"], "pytorch, triton, cuda"),
        (["new", ".x"], "must begin"),
        (["new", "x", "--author=../y"], "must begin"),
        (["new", "submissions/nvfp4_gemm/x.py", "--task=nvfp4_gemv"], "folder of nvfp4_gemm"),
        (["show"], "no such run"),
        (["history", "nobody"], "no run or entry nobody"),
        (["compare", "baseline", "hopper"], "give --task"),
        (["compare", "cuda_dp4a", "nvfp4_gemm/hopper"], "one task"),
        (["profile", "mine@3"], "matches mine@3"),
        (["watch", "basline"], "did you mean baseline"),
        (["run", "--shape=m=128"], "needs an entry"),
    ],
)
def test_a_wrong_call_names_its_cause_and_changes_nothing(home, arguments, cause):
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    done = in_folder(home, *arguments)
    assert done.returncode == 2 and cause in done.stderr
    assert before == {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def test_make_hands_its_values_over_as_text(tmp_path):
    hostile = f"$(shell touch {tmp_path}/x)`touch {tmp_path}/x` --json"
    for target, variable in [("show", "RUN"), ("history", "SUB"), ("tasks", "TASK"), ("compare", "A")]:
        command = ["make", target, f"{variable}={hostile}", "B=baseline", f"RESULTS={tmp_path}"]
        assert hostile in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr
    assert not (tmp_path / "x").exists()


def test_make_hands_over_the_seed_and_the_switches(tmp_path):
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\n[ "$1" = eval.py ] && echo "$@" || echo {python}\n'
    )
    python.chmod(0o755)
    command = ["make", "eval", "SUB=mine", "SEED=7", "IGNORE_DEADLINE=1", f"PYTHON={python}"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "eval.py run --ignore-deadline --seed=7 -- mine" in said


def test_the_readmes_picture_is_of_the_shipped_board(tmp_path):
    picture = (ROOT / "docs" / "board.svg").read_text()
    records = [run.to_json() for run in shipped_store(tmp_path).index.runs()]
    shipped = [record for record in records if record["task"] == "nvfp4_gemv"][:4]
    assert all(record["submission"] in picture for record in shipped)
    assert f"{min(record['score_us'] for record in shipped):.2f}" in picture
    assert "docs/board.svg" in (ROOT / "README.md").read_text() and 'url("http' not in picture
