import pytest

from harness.common.errors import UsageError
from harness.formats.competition import copy_bundled, read_competition


@pytest.fixture
def edit(tmp_path):
    copy_bundled(tmp_path)

    def edit(file, old, new):
        text = (tmp_path / file).read_text()
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new, 1))
        return read_competition(tmp_path)

    return edit


def test_the_competitions_shapes_are_all_there(competition):
    counts = {
        t.name: (len(t.shapes["cuda"].tests), len(t.shapes["cuda"].benchmarks))
        for t in competition.tasks.values()
    }
    assert counts == {
        "nvfp4_gemv": (9, 3),
        "nvfp4_gemm": (10, 3),
        "nvfp4_dual_gemm": (9, 4),
        "nvfp4_group_gemm": (10, 4),
    }
    assert competition.default_task.name == "nvfp4_gemv"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "n: 3072, k: 1536",
            "n: 3072, k: 384",
            r"k=384 in tasks/nvfp4_gemm.yml, tests\[2\], .* divide by 256",
        ),
        ("tolerance:", "tolerence:", "unknown key `tolerence`; did you mean `tolerance`"),
        ("generator: gemm_input\n", "", "`generator` is missing"),
        ("generator: gemm_input", "generator: nothing", "task.py does not define `nothing`"),
        ("rtol: 0.001", "rtol: loose", "tolerance.rtol: must be a number"),
        ("strict: false", "strict: maybe", "strict: must be true or false"),
        ("run_s: 120", "run_s: 0", "limits: must be above zero"),
        ("k: 256, l: 1}", "k: 256, l: 1, seed: 3}", "the judge sets `seed`"),
        ("tests:", "tests: [", "not valid YAML"),
    ],
)
def test_a_mistake_in_a_task_file_is_named(edit, old, new, message):
    with pytest.raises(UsageError, match=message):
        edit("tasks/nvfp4_gemm.yml", old, new)


def test_exponents_that_yaml_reads_as_text_are_numbers(edit):
    assert (
        edit("tasks/nvfp4_gemm.yml", "rtol: 0.001", "rtol: 2e-3").task("nvfp4_gemm").tolerance.rtol == 0.002
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("task.py", "BLOCK = 16", "BLOCK = 16  # a comment", set()),
        ("task.py", "Random tensors from one seed", "Other words", set()),
        ("reference.py", "def gemv(", "def another(data):\n    return 1\n\n\ndef gemv(", set()),
        ("tasks/nvfp4_gemm.yml", "run_s: 120", "run_s: 5", set()),
        ("tasks/nvfp4_gemm.yml", "atol: 0.001", "atol: 0.01", {"gemm"}),
        ("tasks/nvfp4_gemm.yml", "k: 16384", "k: 8192", {"gemm"}),
        ("task.py", "GEMV_B_ROWS = 128", "GEMV_B_ROWS = 256", {"gemv"}),
        ("reference.py", "functional.silu", "functional.gelu", {"dual_gemm"}),
        ("reference.py", "4.0, 6.0", "4.0, 7.0", {"gemv", "gemm", "dual_gemm", "group_gemm"}),
    ],
)
def test_a_fingerprint_follows_only_what_decides_results(edit, competition, file, old, new, stale):
    edited = edit(file, old, new).task_versions
    changed = [
        ((task, kind), fingerprint)
        for task, terms in competition.task_versions.items()
        for kind, fingerprint in terms.fingerprints.items()
        if edited[task].fingerprints[kind] != fingerprint
    ]
    assert {name.removeprefix("nvfp4_") for (name, _), _ in changed} == stale


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "task.py").write_text("mine")
    with pytest.raises(UsageError, match=r"already has task\.py"):
        copy_bundled(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
