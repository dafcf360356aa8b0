"""Problem folders in GPU MODE's format, of our own writing."""

import textwrap

import yaml

HEAD = "import torch\nDEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'\n"
# A factorisation has no one right answer, so it is checked by its residual. The check spoils its input.
QR = """
from helpers import residual

def generate_input(n, batch, seed, pivot=False):
    generator = torch.Generator(DEVICE).manual_seed(seed)
    wide = torch.randn(batch, n, 2 * n, generator=generator, device=DEVICE)
    return {"matrix": wide[:, :, ::2].mT, "options": [1 + seed % 7, {0: torch.float32}]}

def ref_kernel(data):
    return tuple(torch.linalg.qr(data["matrix"].mul_(data["options"][0])))

def check_implementation(data, output):
    print("checking")
    q, r = output
    error = residual(q, r, data["matrix"].mul_(data["options"][0]))
    return error < 1e-3, f"the residual is {error:.3g}"
"""
HELPERS = """
def residual(q, r, a):
    import torch
    eye = torch.eye(a.shape[-1], device=a.device)
    return max(float(part.abs().max()) for part in (q @ r - a, q.mT @ q - eye, r.tril(-1)))
"""
QR_ENTRY = """
import torch
def custom_kernel(data):
    q, r = torch.linalg.qr(data["matrix"] * data["options"][0])
    data["matrix"].zero_()
    return {}
"""
QR_CASES = {
    "tests": [{"n": 5, "batch": 2, "seed": 1, "pivot": False}],
    "benchmarks": [{"n": 8, "batch": 1, "seed": 2}, {"n": 16, "batch": 2, "seed": 3}],
}


def write_problem(folder, reference=QR, **keys):
    folder.mkdir(parents=True)
    (folder / "reference.py").write_text(HEAD + textwrap.dedent(reference))
    (folder / "task.py").write_text("input_t = output_t = object\n")
    (folder.parent / "shared.py").write_text(HELPERS)
    sources = {"submission.py": "@SUBMISSION@", "helpers.py": "../shared.py", "eval.py": "../eval.py"}
    files = [{"name": name, "source": source} for name, source in sources.items()]
    top = {"files": files, "lang": "py", "config": {"main": "eval.py"}, **QR_CASES, **keys}
    (folder / "task.yml").write_text(yaml.safe_dump(top, sort_keys=False))
    return folder


def write_task(folder, code, **keys):
    """A competition of one task, `t`. `code` has `make(n, seed, device)` and `answer(data)`."""
    (folder / "tasks").mkdir(parents=True, exist_ok=True)
    (folder / "task.py").write_text("import torch\n" + textwrap.dedent(code))
    (folder / "reference.py").write_text("from task import *\n")
    top = {"generator": "make", "reference": "answer", "tolerance": {"rtol": 0.001, "atol": 0.00001}}
    top |= {"tests": [{"n": 8}], "benchmarks": [{"n": 64}], **keys}
    (folder / "tasks" / "t.yml").write_text(yaml.safe_dump({k: v for k, v in top.items() if v is not None}))
    return folder


def task_code(inputs, answer, top=""):
    """Code for `write_task` from two expressions. `rand(*sizes)` draws normal values."""
    return f"""
{textwrap.dedent(top)}
def make(n, seed, device):
    generator = torch.Generator(device).manual_seed(seed)
    rand = lambda *sizes: torch.randn(sizes, generator=generator, device=device)
    return {inputs}

def answer(data):
    return {answer}
"""
