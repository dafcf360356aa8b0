"""The limits of a task file, and values as people type them."""

import pytest

from harness.common.errors import UsageError
from harness.formats.competition import choose, read_competition
from tests.problems import task_code, write_problem, write_task
from tests.support import ROOT

CODE = task_code("rand(n)", "data * 2")
ALIASES = "\n".join(f"  - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9))
CHAIN = "\n".join(f"  - &a{n + 1} [*a{n}]" for n in range(30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"description:\n  - &a0 [x]\n{ALIASES}", "description: with its aliases written out"),
        (f"description:\n  - &a0 [x]\n{CHAIN}", "description: it is nested deeper than the limit of 20"),
        (f"description: {'[' * 900}{']' * 900}", "description: it is nested deeper"),
        ("description: &self [*self]", r"description: the alias \*self stands inside itself"),
        ("#" * 300_000, "is over the limit of 256 KB"),
    ],
    ids=["aliases", "a chain", "brackets", "a cycle", "size"],
)
def test_a_file_past_a_limit_is_refused_with_its_name_and_key(tmp_path, text, cause):
    ours, theirs = write_task(tmp_path, CODE) / "tasks" / "t.yml", write_problem(tmp_path / "p") / "task.yml"
    for file in (ours, theirs):
        file.write_text(f"{file.read_text()}{text}\n")
    with pytest.raises(UsageError, match=f"tasks/t.yml.*{cause}"):
        read_competition(tmp_path)
    with pytest.raises(UsageError, match=f"p/task.yml.*{cause}"):
        choose(ROOT, str(theirs), None, {})


@pytest.mark.parametrize(
    ("written", "code", "read"),
    [
        (["1024", "1e-5"], "", [1024, 1e-5]),
        (["1024", "auto"], "", ["1024", "auto"]),
        (["007", "1.5.2"], "", ["007", "1.5.2"]),
        (["90", "80"], "SIZES = {'90': 1, '80': 2}", ["90", "80"]),
    ],
)
def test_a_number_in_quotes_is_the_number(tmp_path, written, code, read):
    write_task(tmp_path, CODE + code, benchmarks=[{"n": n} for n in written])
    assert [shape["n"] for shape in read_competition(tmp_path).task("t").shapes["cpu"].benchmarks] == read


def test_an_empty_description_is_empty(tmp_path):
    file = write_task(tmp_path, CODE) / "tasks" / "t.yml"
    file.write_text(f"{file.read_text()}description:\n")
    assert read_competition(tmp_path).task("t").description == ""


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"updates": "data[1]"}, "updates: must list inputs"),
        ({"tolerance_for": {"out": {}}}, "tolerance_for: `out` names no output"),
        ({"tolerance_for": {"result": {"tol": 1}}}, "tolerance_for.result: unknown key `tol`"),
        ({"wider_dtype": "please"}, "wider_dtype: must be true or false"),
        ({"check": "answer", "updates": ["data"], "reference": None}, "`reference` is missing"),
        ({"tolerance": None}, "`tolerance` is missing"),
    ],
)
def test_a_mistake_is_refused_with_its_key(tmp_path, keys, cause):
    with pytest.raises(UsageError, match=f"tasks/t.yml, .*{cause}"):
        read_competition(write_task(tmp_path, CODE, **keys))


def test_what_decides_a_verdict_is_in_the_fingerprint(tmp_path):
    changes = [{}, {"updates": ["data"]}, {"check": "answer"}, {"tolerance_for": {"result": {"atol": 1}}}]
    terms = [read_competition(write_task(tmp_path, CODE, **keys)).task_versions["t"] for keys in changes]
    assert len({own.fingerprints["cpu"] for own in terms}) == len(changes)


def test_an_evaluator_that_wants_other_functions_of_the_module_is_refused(tmp_path):
    write_problem(tmp_path / "p")
    (tmp_path / "eval.py").write_text("def load():\n    import submission\n    return submission.forward\n")
    with pytest.raises(UsageError, match="only `custom_kernel` can be judged"):
        choose(ROOT, str(tmp_path / "p"), None, {})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"cpu": {"tests": [{"n": 1}]}},
            "cpu: `benchmarks` is missing; add `benchmarks: [{m: 4096, k: 4096}]`",
        ),
        ({"tests": [{"n": 1}, {"n": None}]}, "tests[1]: n must be a number, a word or a list of them"),
        ({"tests": [{1: 2}]}, "tests[0]: must be a mapping of names to values"),
        ({"limits": {"run_s": True}}, "limits.run_s: must be a number that is not negative, not True"),
        ({"limits": {"zzz": 1}}, "limits: unknown key `zzz`; the keys are run_s, build_s, memory_gb"),
        ({"work": "{x}"}, "work: must be a Python name, not '{x}'"),
        ({"multiple_of": {"k": 2}}, "tests[0]: `k` is missing; add `k: ...`"),
    ],
)
def test_a_message_has_the_place_and_none_of_pydantics_words(tmp_path, keys, message):
    with pytest.raises(UsageError) as refusal:
        read_competition(write_task(tmp_path, CODE, **keys))
    assert str(refusal.value) == f"tasks/t.yml, {message}"


def test_a_size_too_large_for_a_float_is_refused_under_multiple_of(tmp_path):
    with pytest.raises(UsageError, match=r"in tasks/t.yml, tests\[0\], is too large to be a size"):
        read_competition(write_task(tmp_path, CODE, tests=[{"n": 10**400}], multiple_of={"n": 2}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("multiple_of:\n\tn: 8", "line 2 is indented with a tab"),
        ("multiple_of:\n\u00a0\u00a0n: 8", "line 2 has a no-break space"),
        ("ranking_by:\u00a0last", "line 1 has a no-break space"),
        ("multiple_of:\n  n:\u00a08", "line 2 has a no-break space"),
        ("multiple_of: {m: 8,\u00a0n: 8}", "line 1 has a no-break space"),
    ],
)
def test_what_only_looks_like_a_space_is_named(tmp_path, text, cause):
    file = write_task(tmp_path, CODE) / "tasks" / "t.yml"
    file.write_text(f"{text}\n{file.read_text()}")
    with pytest.raises(UsageError, match=cause):
        read_competition(tmp_path)


def test_a_description_may_have_tabs_and_no_break_spaces(tmp_path):
    file = write_task(tmp_path, CODE) / "tasks" / "t.yml"
    file.write_text(f"description: |\n  Note:\u00a010\u00a0MB\n  \tcode\n{file.read_text()}")
    assert read_competition(tmp_path).task("t").description.startswith("Note:\u00a010")
