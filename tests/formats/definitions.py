"""Writing problems and solutions of SOL-ExecBench and flashinfer-trace."""

import json

DEFINITION = {
    "name": "scaled",
    "op_type": "gemm",
    "axes": {
        "twice": {"type": "expr", "expression": "2 * n"},
        "m": {"type": "var"},
        "n": {"type": "const", "value": 50},
    },
    "inputs": {"x": {"shape": ["m", "twice"], "dtype": "float32"}, "by": {"shape": None, "dtype": "float32"}},
    "outputs": {
        "y": {"shape": ["m", "100"], "dtype": "float32"},
        "sums": {"shape": ["m"], "dtype": "float32"},
    },
    "reference": "def run(x, by):\n    return x * by, x.sum(1)\n",
}
INPUTS = {"x": {"type": "random"}, "by": {"type": "scalar", "value": 3.0}}
WORKLOADS = [{"uuid": f"w{m}", "axes": {"m": m}, "inputs": INPUTS} for m in (4, 8)]
FILLING = "def go(x, by, y, sums):\n    y.copy_(x * by); sums.copy_(x.sum(1))"


def write_problem(folder, workloads=WORKLOADS, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "definition.json").write_text(json.dumps(DEFINITION | changes))
    (folder / "workload.jsonl").write_text(
        "".join(f"{json.dumps(it)}\r\n\r\n" for it in workloads), "utf-8-sig"
    )
    return folder


def write_flashinfer(root, workloads=WORKLOADS, **changes):
    for folder in ("definitions", "workloads"):
        (root / folder / "gemm").mkdir(parents=True)
    (file := root / "definitions" / "gemm" / "scaled.json").write_text(json.dumps(DEFINITION | changes))
    lines = (json.dumps({"definition": "scaled", "workload": it, "solution": None}) for it in workloads)
    (root / "workloads" / "gemm" / "scaled.jsonl").write_text("\n".join(lines))
    return file


def solution(files, entry_point="main.py::go", **spec):
    sources = [{"path": path, "content": content} for path, content in files.items()]
    spec = {"entry_point": entry_point, **spec}
    return json.dumps(
        {"name": "mine", "definition": "scaled", "author": "ada", "spec": spec, "sources": sources}
    )


def returning(y="x * by", top=""):
    return f"import torch\n{top}\ndef run(x, by):\n    y = x * by\n    return {y}, x.sum(1)"
