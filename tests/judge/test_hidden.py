import json

import pytest

from harness.common.errors import UsageError
from harness.formats.competition import read_competition
from harness.judge.hidden import judge_with_hidden_tests
from harness.model.job import Options
from harness.submission.read import submission_from_text
from tests.problems import task_code, write_task
from tests.support import assert_verdict, entry

CODE = task_code("rand(n)", "data + 1")
HIDDEN = 31337
# It tells every size that it sees in each way that it can: at once, and in a file for its next run.
TELLING = """
notes = os.path.expanduser("~/notes")
open(notes, "a").write(f"{len(data)} ")
print(open(notes).read())
if len(data) > 1000:
    FAULT
return data + 1
"""


@pytest.fixture
def judged(own_task):
    own = own_task(CODE, hidden_tests=[{"n": HIDDEN}])

    def judged(source, mode="leaderboard"):
        steps, submission = [], submission_from_text(source, own.bench.competition, "t", "same", "")
        run, kept = judge_with_hidden_tests(own.bench.judge, submission, Options(mode, seed=1), steps.append)
        return run, json.dumps([run.reason, run.to_json()["shapes"], kept.log, repr(kept.error_maps), steps])

    return judged


def test_nothing_of_a_hidden_shape_is_told_however_an_entry_fails(judged):
    reasons = set()
    for fault in ("return data", "raise ValueError(len(data))"):
        run, told = judged(entry(TELLING.replace("FAULT", fault)))
        assert_verdict(run, "wrong", "hidden shapes")
        assert run.score_us is None and "8 8 64" in told and str(HIDDEN) not in told and "31,337" not in told
        reasons.add(run.reason)
    assert len(reasons) == 1
    assert_verdict(judged(entry(TELLING.replace("FAULT", "return data")), "test")[0], "passed")
    run, told = judged(entry(TELLING.replace("FAULT", "pass")))
    assert run.score_us and "hidden tests" in told and str(HIDDEN) not in told


def test_hidden_shapes_are_checked_as_others_are_and_count_in_the_fingerprint(tmp_path):
    def fingerprint(**keys):
        return read_competition(write_task(tmp_path, CODE, **keys)).task_versions["t"].fingerprints["cpu"]

    assert len({fingerprint(), *(fingerprint(hidden_tests=[{"n": n}]) for n in (5, "5", 6))}) == 3
    for keys, cause in (
        ({"hidden_tests": [{"m": 5}]}, r"hidden_tests\[0\].*takes no `m`"),
        ({"hidden_tests": [{"n": 5}], "multiple_of": {"n": 8}}, r"hidden_tests\[0\].*divide by 8"),
    ):
        with pytest.raises(UsageError, match=cause):
            fingerprint(**keys)
