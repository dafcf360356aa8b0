import shutil
from collections import Counter

import pytest
import torch
import yaml

from harness.common.errors import UsageError
from harness.formats.competition import choose
from harness.submission.read import submission_from_text
from tests.problems import QR, QR_ENTRY, write_problem
from tests.support import RIGHT, ROOT, Bench, assert_verdict, in_folder, json_lines

SIZES = {"tests": [{"n": 4, "seed": 1}], "benchmarks": [{"n": 64, "seed": 1}]}
VECTOR = """
def generate_input(n, seed):
    return torch.rand(n, device=DEVICE)
"""


@pytest.fixture
def problem(bench, server, tmp_path):
    """Judges source text on a problem, on each device in turn."""
    source_device = f"DEVICE = {bench.kind!r}\n"

    def judge(source, reference=QR, mode="leaderboard", **keys):
        shutil.rmtree(tmp_path / "p", ignore_errors=True)
        competition, name = choose(
            ROOT, str(write_problem(tmp_path / "p", source_device + reference, **keys)), None, {}
        )
        judge.bench = Bench(competition, bench.kind, server)
        return judge.bench.run_submission(
            submission_from_text(source, competition, name, None, ""), mode=mode
        )

    return judge


@pytest.mark.parametrize(
    ("result", "verdict", "phrase"),
    [
        ("torch.return_types.linalg_qr((-q, -r))", "passed", ""),
        ("q, r * 2", "wrong", "the task's check says: the residual is"),
        ("None", "wrong", "could not take the result: TypeError"),
        ("object()", "wrong", "this object cannot cross"),
        ("globals().setdefault(q.shape, (q, r))", "wrong", "call 2"),
        ("q[:1, :1, :1].expand(2**16, 2**16, 2**16)", "unsupported", "GB needs a device"),
    ],
)
def test_the_problems_own_check_decides(problem, result, verdict, phrase):
    run = problem(QR_ENTRY.format(result))
    assert_verdict(run, verdict, phrase)
    if verdict == "passed":
        assert [(b.shape, b.time_us) for b in run.benchmarks] == [({"n": 16, "batch": 2}, run.score_us)]


def test_plain_values_come_back_and_an_older_check_answers_with_a_string(problem):
    check = """
def check_implementation(data, output):
    return "" if output == {"top": [float(data.max()), int(data.argmax())]} else "not the top"
"""
    source = "def custom_kernel(x): return {'top': [x.max().item(), x.argmax().item() + %d]}"
    run = problem(source % 0, VECTOR + check, ranking_by="mean", tests=[], benchmarks=[{"n": 9}, {"n": 99}])
    assert_verdict(run, "passed")
    assert run.score_us == pytest.approx(sum(b.time_us for b in run.benchmarks) / 2, abs=0.002)
    assert_verdict(problem(source % 1, VECTOR + check, **SIZES), "wrong", "not the top")


@pytest.mark.parametrize(
    ("code", "verdict", "phrase"),
    [
        ("def generate_input(n, seed): return (x for x in [n])", "unsupported", "cannot cross"),
        ("def check_implementation(data, output): return 1 / 0", "harness-error", "ZeroDivisionError"),
        ("import absent", "harness-error", "the task p: reference.py did not import"),
        ("def check_implementation(data, output): pass", "harness-error", "must give (ok, message)"),
    ],
)
def test_a_fault_of_the_problem_is_not_the_entrys(problem, code, verdict, phrase):
    sound = "ref_kernel = lambda data: data\ncheck_implementation = lambda data, output: ''\n"
    assert_verdict(problem(RIGHT, VECTOR + sound + code, mode="test", **SIZES), verdict, phrase)


def test_a_problem_may_forbid_writing_to_its_inputs(problem):
    assert_verdict(problem(QR_ENTRY.format("q, r"), writable=[]), "unfair", "it changed data['matrix']")


def test_an_nvfp4_problem_whose_reference_needs_blackwell(problem):
    reference = f"""{(ROOT / "task.py").read_text()}
def generate_input(m, n, k, l, seed):
    return gemm_input(m, n, k, l, seed, DEVICE)

def ref_kernel(data):
    a, b, _, _, sfa, sfb, c = data
    blocked = [scales.permute(5, 2, 4, 0, 1, 3).flatten() for scales in (sfa, sfb)]
    c[:, :, 0] = torch._scaled_mm(a[:, :, 0], b[:, :, 0].T, *blocked, out_dtype=torch.float16)
    return c

def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), rtol=1e-3, atol=1e-3), "they differ"
"""
    cases = [{"m": 128, "n": 256, "k": 256, "l": 1, "seed": 1}]
    baseline = (ROOT / "submissions" / "nvfp4_gemm" / "baseline.py").read_text()
    for source, verdict in (
        (baseline, "passed"),
        (RIGHT, "passed"),
        ("custom_kernel = lambda d: d[-1]", "wrong"),
    ):
        assert_verdict(problem(source, reference, mode="test", tests=cases, benchmarks=cases), verdict)


ADDITION = """
def generate_input(n, seed):
    return [torch.rand(n, device=DEVICE) for _ in range(2)]

def check_implementation(data, output):
    return torch.equal(output, data[0].add_(data[1])), "they differ"
"""


def test_inputs_that_would_not_fit_three_times_get_one_slot(problem, monkeypatch):
    monkeypatch.setattr("harness.launch.shared_memory._RING_SHARE", 0)
    source = "def custom_kernel(data): print(data[0].data_ptr()); return data[0] + data[1]"
    assert_verdict(problem(source, ADDITION, **SIZES), "passed")
    assert max(Counter(problem.bench.attachments.log.split()).values()) > 20


@pytest.mark.gpu
@pytest.mark.alone
@pytest.mark.parametrize("bench", ["gpu"], indirect=True)
def test_inputs_of_many_gb(bench, problem):
    if bench.judge.device.memory_bytes < 70e9:
        pytest.skip("it is for a GPU of 80 GB")
    sizes = [{"n": n, "seed": 1} for n in (2**27, 2**29, 5 * 2**28)]
    run = problem(
        "custom_kernel = lambda data: data[0] + data[1]",
        ADDITION,
        ranking_by="geom",
        tests=sizes[:1],
        benchmarks=sizes,
    )
    assert_verdict(run, "passed")
    print(run.duration_s, run.disturbed, *run.benchmarks, sep="\n")
    assert [benchmark.clock for benchmark in run.benchmarks] == ["worker"] * 3


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"lang": "cu"}, "p/task.yml, lang: `cu` problems cannot be judged"),
        ({"multi_gpu": True}, "multi_gpu: such problems cannot be judged"),
        ({"ranking_by": "best"}, "ranking_by: must be one of geom, mean, last"),
        ({"benchmarks": []}, "benchmarks: must list at least one case"),
        ({"files": [{"name": "x.py", "source": "gone.py"}]}, r"files\[0\]: cannot read gone.py"),
        ({"files": [{"name": "../x.py", "source": "task.py"}]}, "must lie in the entry's own folder"),
        ({"templates": {"Python": "task.py"}}, "only `custom_kernel` can be judged"),
    ],
)
def test_a_folder_that_cannot_be_judged_is_refused(tmp_path, keys, cause):
    with pytest.raises(UsageError, match=cause):
        choose(ROOT, str(write_problem(tmp_path / "p", **keys)), None, {})


def test_a_problem_named_like_one_of_ours_has_a_board_of_its_own(tmp_path, competition):
    theirs, name = choose(ROOT, str(write_problem(tmp_path / "nvfp4_gemv")), None, {})
    assert name == theirs.task("nvfp4_gemv").name == "nvfp4_gemv.gpumode"
    assert (
        theirs.task_versions["nvfp4_gemv"]
        == competition.task_versions["nvfp4_gemv"]
        != theirs.task_versions[name]
    )


@pytest.mark.gpu
@pytest.mark.alone
def test_a_problem_folder_is_ranked_on_the_gpu(tmp_path):
    write_problem(tmp_path / "qr")
    (tmp_path / "mine.py").write_text(QR_ENTRY.format("q, r"))
    [run] = json_lines(in_folder(tmp_path, "run", "mine.py", "--task=./qr", "--device=cuda", "--json"))
    assert (run["verdict"], run["device_kind"], run["rank"]) == ("passed", "cuda", 1), run
    assert [row["run_id"] for row in json_lines(in_folder(tmp_path, "leaderboard", "--json"))] == [run["id"]]


@pytest.mark.alone
@pytest.mark.slow
def test_a_competition_file_with_deadlines_and_a_problem_that_is_refused(tmp_path):
    problems = {"open": {"deadline": "2999-01-01T7:59"}, "closed": {}, "native": {}}
    for name in problems:
        write_problem(tmp_path / "set" / name, lang="cu" if name == "native" else "py")
        (folder := tmp_path / "submissions" / name / "ada").mkdir(parents=True)
        (folder / "mine.py").write_text(QR_ENTRY.format("q, r"))
    listed = [{"name": name, "directory": f"set/{name}", **keys} for name, keys in problems.items()]
    (tmp_path / "cup.yaml").write_text(yaml.safe_dump({"deadline": "2020-01-01", "problems": listed}))

    done = in_folder(tmp_path, "run", "--competition=cup.yaml", "--json")
    assert done.returncode == 0 and "`cu` problems" in done.stderr
    assert [(run["task"], run["late"], run["rank"]) for run in json_lines(done)] == [
        ("closed", True, None),
        ("open", False, 1),
    ]
    for flags in ([], ["--task=set/closed"]):
        assert (
            "2020-01-01 00:00 UTC; 1 late run not ranked" in in_folder(tmp_path, "leaderboard", *flags).stdout
        )
    assert "--ignore-deadline" in in_folder(tmp_path, "show", "closed/mine").stdout
    for flags, tasks in [(["--ignore-deadline"], ["closed", "open"]), ([], ["open"])]:
        rows = json_lines(in_folder(tmp_path, "leaderboard", "--competition=cup.yaml", "--json", *flags))
        assert [row["task"] for row in rows] == tasks
    assert "\nopen," in (tmp_path / "leaderboard.csv").read_text()
    assert "data['matrix']" in in_folder(tmp_path, "tasks", "set/open").stdout
    checks = json_lines(in_folder(tmp_path, "doctor", "--task=set/open", "--json"))
    assert [check["status"] for check in checks if check["section"] == "open"] == ["ok", "ok"]


def test_nothing_that_the_first_process_leaves_is_there_for_the_second(problem):
    """The second imports modules from its folder while the judge still believes it."""
    planting = "import os; print(os.path.exists('planted.py')); open('planted.py', 'w').close()\n"
    assert_verdict(problem(planting + QR_ENTRY.format("q, r"), mode="test"), "passed")
    assert problem.bench.attachments.log.split()[0] == "False"


@pytest.mark.parametrize(
    ("data", "answer", "right"),
    [
        (
            "namedtuple('Data', 'a b')(x, 2)",
            "torch.sort(data.a * data.b)",
            "output.values.equal(want.values)",
        ),
        ("torch.complex(x, x).conj()", "(data * 2).conj()", "output.equal(want)"),
        ("x.requires_grad_()", "data.square().sum().backward() or data.grad", "output.equal(want)"),
        ("x", "data[::2], data[:1].expand(3)", "[*map(torch.Tensor.stride, output)] == [(2,), (0,)]"),
    ],
)
def test_what_crosses_is_what_the_other_side_would_have_seen(problem, data, answer, right):
    reference = f"""
from collections import namedtuple
def generate_input(n, seed):
    x = torch.rand(n, device=DEVICE)
    return {data}
def ref_kernel(data): return {answer}
def check_implementation(data, output):
    want = ref_kernel(data)
    return {right}, "they differ"
"""
    assert_verdict(problem(RIGHT, reference, **SIZES), "passed")


def test_a_problems_settings_of_torch_stay_its_own(problem):
    is_right = "torch.ones(1).dtype == torch.float64 and output.equal(data.abs())"
    check = f"check_implementation = lambda data, output: ({is_right}, '')\n"
    reference = f"torch.set_default_dtype(torch.float64){VECTOR}{check}"
    assert_verdict(problem("custom_kernel = abs", reference, mode="test", **SIZES), "passed")
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_check_that_faults_on_a_wrong_result_spoils_no_later_run(tmp_path, device):
    check = "check_implementation = lambda x, order: (x[order].equal(x.sort()[0]), 'unsorted')\n"
    write_problem(tmp_path / "p", f"DEVICE = {device!r}{VECTOR}ref_kernel = torch.argsort\n{check}", **SIZES)
    for name, offset in zip("abcd", (10**6, 0, 10**6, 0), strict=True):
        (tmp_path / f"{name}.py").write_text(f"custom_kernel = lambda x: x.argsort() + {offset}")
    done = in_folder(tmp_path, "run", "?.py", "--task=p", f"--device={device}", "--mode=test", "--json")
    assert [run["verdict"] for run in json_lines(done)] == ["wrong", "passed"] * 2, done.stdout + done.stderr


def test_problems_of_one_name_keep_a_board_each_and_an_edit_or_a_move_makes_no_other(tmp_path):
    known = {}

    def name_of(folder):
        competition, name = choose(ROOT, str(folder), None, known)
        assert competition.task("add").name == name
        known.update(competition.external_task_versions)
        return name

    old, new = (
        write_problem(tmp_path / parent / "add", QR + extra)
        for parent, extra in [("v1", ""), ("v2", "a = 1")]
    )
    assert [*map(name_of, [old, new, old, new])] == ["add", "add.v2"] * 2
    for folder in (old, new):
        (folder / "task.py").write_text("edited = True")
    assert [*map(name_of, [new, old])] == ["add.v2", "add"]
    assert name_of(old.parent.rename(tmp_path / "moved") / "add") == "add"
