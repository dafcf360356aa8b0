"""A cold build beside plain `load_inline`, and a cold batch beside one entry at a time."""

import ast
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import ROOT, judge, passed, print_table

KERNEL = ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"
# As most real entries are written: tensors cross into C++, so both files have all of torch's headers.
ENTRY = """
import time
from torch.utils.cpp_extension import load_inline

CUDA = {kernel!r} + '''
#include <torch/extension.h>
torch::Tensor run(std::vector<torch::Tensor> data) {{
    auto at = [&](int i) {{ return (uint64_t)data[i].data_ptr(); }};
    launch(at(0), at(1), at(2), at(3), at(6), data[0].size(0), 2 * data[0].size(1), data[0].size(2), 0);
    return data[6];
}}
'''
started = time.monotonic()
declaration = "torch::Tensor run(std::vector<torch::Tensor> data);"
custom_kernel = load_inline({name!r}, declaration, CUDA, functions="run", extra_cuda_cflags=["-O3"]).run
print(time.monotonic() - started)
"""
TARGET_SHARE = 1 / 3


def write_entries(folder: Path) -> list[Path]:
    assignments = (node for node in ast.parse(KERNEL.read_text()).body if isinstance(node, ast.Assign))
    kernel = ast.literal_eval(next(assignments).value)
    files = []
    for rows, warps in itertools.product((1, 2, 4, 8), (2, 4)):
        variant = kernel.replace("ROWS = 2, WARPS = 4", f"ROWS = {rows}, WARPS = {warps}")
        files.append(folder / f"rows{rows}_warps{warps}.py")
        files[-1].write_text(ENTRY.format(kernel=variant, name=files[-1].stem))
    return files


def from_cold(*arguments: str | Path) -> tuple[list[float], list[float], float]:
    """Each entry's score and the seconds that its run spent in `load_inline`, and the whole command's."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as out:
        os.environ["KERNELRANK_CACHE"] = cache
        runs, wall_s = judge(*arguments, out=out)
        logs = [Path(out, "results", "runs", f"{run['id']}.log").read_text() for run in passed(runs)]
    if disturbed := [run["disturbed"] for run in runs if run["disturbed"]]:
        raise SystemExit(f"a run was disturbed: {disturbed[0]}")
    return [run["score_us"] for run in runs], [float(log.split()[-1]) for log in logs], wall_s


def plain_s(file: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])  # for ninja
        environment = os.environ | {"TORCH_EXTENSIONS_DIR": cache, "PATH": path}
        return float(subprocess.check_output([sys.executable, file], env=environment).split()[-1])


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        files = write_entries(Path(folder))
        batch_us, _, batch_s = from_cold(*files)
        print(f"{len(os.sched_getaffinity(0))} cores; the batch took {batch_s:.1f} s\n", flush=True)
        serial_us, builds_s, serial_s = from_cold(*files, "--jobs=1")
        theirs_s = plain_s(files[0])
    apart = max(abs(one / other - 1) for one, other in zip(batch_us, serial_us, strict=True))
    print_table(
        ["Figure", "Measured"],
        [
            ["A cold build with plain `load_inline`", f"{theirs_s:.1f} s"],
            ["The same build in kernelrank", f"{builds_s[0]:.1f} s"],
            ["Eight entries from cold, one after another (`--jobs 1`)", f"{serial_s:.1f} s"],
            ["The same eight as a batch", f"{batch_s:.1f} s"],
            ["Its share of that time (target: a third)", f"{batch_s / serial_s:.2f}"],
            ["The largest difference between an entry's two scores", f"{100 * apart:.1f}%"],
        ],
    )
    return int(batch_s > TARGET_SHARE * serial_s)


if __name__ == "__main__":
    raise SystemExit(main())
