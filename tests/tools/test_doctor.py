import subprocess
import sys

import pytest

from benchmarks.common import with_this_checkout
from harness.device.select import select_device
from harness.formats.competition import copy_bundled, read_competition
from harness.tools.doctor.examine import examine
from harness.tools.doctor.tasks import check_values
from tests.problems import task_code
from tests.support import TASKS, cpu_only, json_lines, kernelrank


@pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.alone
def test_the_machine_and_the_shipped_tasks_are_sound(kind, tmp_path):
    done = kernelrank("doctor", "--device", kind, "--json", "--out", tmp_path)
    checks = json_lines(done)
    assert done.returncode == 0, [check for check in checks if check["status"] == "fail"]
    assert {check["section"] for check in checks} == {"machine", "sandbox", "timer", "ceilings", *TASKS}
    assert sum("CUPTI" in check["detail"] and check["status"] == "ok" for check in checks) == (
        5 if kind == "cuda" else 1
    )
    assert not list(tmp_path.iterdir())


def broken(folder, file, old, new):
    copy_bundled(folder)
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "name", "phrase"),
    [
        ("task.py", "Values(0xFF, range(4))", "Values(0xFF, range(400))", "finite outputs", "overflow"),
        (
            "reference.py",
            "to_half(product(a, sfa, b, sfb))\n",
            "to_half(product(a, sfa, b, sfb) * 0)\n",
            "zeros",
            "zeros pass",
        ),
        (
            "task.py",
            "Values(0xFF, range(4))",
            "Values(0xFF, range(2, 3))",
            "scales",
            "all scales in data[2] are equal",
        ),
        (
            "reference.py",
            "scales.to(packed.device).double()",
            "torch.ones(scales.shape).double()",
            "scales",
            "ignores",
        ),
        ("task.py", "manual_seed(seed)", "manual_seed(1)", "old answers", "could remember"),
        ("task.py", "manual_seed(seed)", "manual_seed(torch.seed())", "seed", "replayed"),
        ("tasks/nvfp4_gemm.yml", "k: 512, l: 1}", "k: 512, l: -1}", "shapes", "m=256 n=128 k=512"),
        ("tasks/nvfp4_gemm.yml", '"data[6]"', '"data[7]"', "writable", "names no input"),
    ],
)
@pytest.mark.slow
def test_a_faulty_task_fails_validation_and_says_why(tmp_path, file, old, new, name, phrase):
    broken(tmp_path, file, old, new)
    checks = list(check_values(read_competition(tmp_path).task("nvfp4_gemm"), select_device("cpu")))
    assert any((check.name, check.status) == (name, "fail") and phrase in check.detail for check in checks), (
        checks
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "code", "phrase"),
    [
        ("tasks/nvfp4_gemm.yml", "k: 16384", "k: 16400", 2, "divide by 256"),
        (
            "reference.py",
            "to_half(product(a, sfa, b, sfb))\n",
            "torch.randn(len(a), len(b), 1)\n",
            1,
            "wrong",
        ),
    ],
    ids=["a broken promise", "a reference that fails itself"],
)
def test_the_doctor_fails_on_a_faulty_competition(tmp_path, file, old, new, code, phrase):
    broken(tmp_path, file, old, new)
    call = [sys.executable, "-m", "harness", "doctor", "--device=cpu", "--task=nvfp4_gemm"]
    done = subprocess.run(call, cwd=tmp_path, env=with_this_checkout(), capture_output=True, text=True)
    assert done.returncode == code and phrase in done.stdout + done.stderr


@cpu_only
def test_a_task_with_a_check_needs_no_reference(own_task):
    check = "def is_right(data, output): return torch.equal(output, data * 2)"
    code = task_code("rand(n)", "data * 2", check)
    judge = own_task(code, check="is_right", tolerance=None, reference=None)
    checks = examine(judge.bench.judge, [judge.task], print)
    assert [(check.name, check.status) for check in checks if check.section == "t"] == [("values", "warn")]
