"""The two promises. Each folder beside this file was written by the release that it is named after.

`contest/` is a competition with its results, and the JSON files hold that release's answers about it, its
flags and its API. a34f054's has four versions of one entry, a withdrawal, a late run and a GPU MODE problem.
test_served.py opens f4ce6ad's.
"""

import dataclasses
import inspect
import json
import shutil
from pathlib import Path

import pytest

import harness
from harness.cli.arguments import make_parser
from harness.formats.competition import choose
from harness.store.store import Store
from tests.support import in_folder, json_lines

CALLS = {
    "run": [["baseline", "--device=cpu"]],
    "rerank": [["--rounds=1", "--top=1", "--device=cpu"]],
    "compare": [["ada/mine@1", "ada/mine@2", "--rounds=2", "--device=cpu"]],
    "profile": [["baseline", "--device=cpu"]],
    "check": [["baseline"]],
    "doctor": [["--device=cpu"]],
    "tasks": [["scale", "--device=cpu"]],
    "show": [["ada/mine@4"], ["bo/plain"]],
    "history": [["ada/mine"]],
    "withdraw": [["ada/mine@3", "--undo"]],
    "new": [["fresh"]],
    "merge": [["."]],
    "init": [["elsewhere"]],
}


every_release = pytest.mark.parametrize(
    "release", [path.parent for path in Path(__file__).parent.glob("*/api.json")], ids=lambda path: path.name
)


@pytest.fixture
def release():
    return Path(__file__).with_name("a34f054")


@pytest.fixture
def contest(release, tmp_path):
    return shutil.copytree(release / "contest", tmp_path / "contest")


def promised(release, name):
    return json.loads((release / f"{name}.json").read_bytes())


def keys_of(value, path=""):
    if isinstance(value, dict):
        paths = {f"{path}.{key}".lstrip("."): item for key, item in value.items()}
        return {found for own, item in paths.items() for found in (own, *keys_of(item, own))}
    return (
        {found for item in value for found in keys_of(item, f"{path}[]")}
        if isinstance(value, list)
        else set()
    )


def test_its_results_open_whole_and_stay_as_they_are(release, contest):
    for command, old_lines in promised(release, "answers").items():
        done = in_folder(contest, *command.split(), "--json")
        new_lines = json_lines(done)
        assert done.stderr == "" and len(new_lines) == len(old_lines)
        assert [
            {key: new[key] for key in old} for new, old in zip(new_lines, old_lines, strict=True)
        ] == old_lines
    for file in filter(Path.is_file, (release / "contest").rglob("*")):
        if file.stem != "leaderboard":
            assert (contest / file.relative_to(release / "contest")).read_bytes() == file.read_bytes()
    old_rows, new_rows = (
        (it / "leaderboard.csv").read_text().splitlines() for it in (release / "contest", contest)
    )
    assert all(new.startswith(f"{old},") for old, new in zip(old_rows, new_rows, strict=True))
    assert not (contest / "results" / "backups").exists()


def test_its_tasks_keep_their_fingerprints(contest):
    terms = choose(contest, str(contest / "problems" / "qr"), None, {})[0].task_versions
    assert all(run.fingerprint == terms[run.task].fingerprints["cpu"] for run in Store(contest).index.runs())


@every_release
def test_its_flags_are_still_taken(release):
    verbs = make_parser()._subparsers._group_actions[0].choices
    for verb, flags in promised(release, "flags").items():
        for flag, choices in flags.items():
            action = verbs[verb]._option_string_actions[flag]
            assert action.choices is None or set(choices) <= set(action.choices)


def test_its_json_keys_are_still_given(release, contest):
    keys = promised(release, "json_keys")
    for verb in sorted(keys, key=lambda verb: verb != "run"):  # `rerank` needs a run on this machine
        if verb == "run":  # and that must be on time
            file = contest / "tasks" / "scale.yml"
            file.write_text(file.read_text().partition("deadline")[0])
        lines = [
            line
            for call in CALLS.get(verb, [[]])
            for line in json_lines(in_folder(contest, verb, *call, "--json"))
        ]
        assert set(keys[verb]) <= {key for line in lines for key in keys_of(line)}, verb


@every_release
def test_its_api_is_still_there(release):
    api = promised(release, "api")
    assert all(hasattr(harness, name) for name in [*api["names"], "__version__"])
    assert {field.name for field in dataclasses.fields(harness.Run)} >= set(api["Run"])
    for method, old in api["Judge"].items():
        parameters = inspect.signature(getattr(harness.Judge, method)).parameters.values()
        new = [[parameter.name, parameter.kind.name] for parameter in parameters]
        positional = [pair for pair in old if pair[1] != "KEYWORD_ONLY"]
        assert new[: len(positional)] == positional and all(pair in new for pair in old)
        assert all(p.default is not p.empty for p in parameters if [p.name, p.kind.name] not in old)
