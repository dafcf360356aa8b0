"""A cold batch beside one entry at a time. It exits 1 if the batch misses its target."""

import ast
import itertools
import os
import tempfile
from pathlib import Path

from benchmarks.common import ROOT, judge, passed

KERNEL = ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"
# As most real entries are written: tensors cross into C++, so both files have all of torch's headers.
ENTRY = """
from torch.utils.cpp_extension import load_inline

CUDA = {kernel!r} + '''
#include <torch/extension.h>
torch::Tensor run(std::vector<torch::Tensor> data) {{
    auto at = [&](int i) {{ return (uint64_t)data[i].data_ptr(); }};
    launch(at(0), at(1), at(2), at(3), at(6), data[0].size(0), 2 * data[0].size(1), data[0].size(2), 0);
    return data[6];
}}
'''
declaration = "torch::Tensor run(std::vector<torch::Tensor> data);"
custom_kernel = load_inline({name!r}, declaration, CUDA, functions="run", extra_cuda_cflags=["-O3"]).run
"""


def write_entries(folder: Path) -> list[Path]:
    assignments = (node for node in ast.parse(KERNEL.read_text()).body if isinstance(node, ast.Assign))
    kernel = ast.literal_eval(next(assignments).value)
    files = []
    for rows, warps in itertools.product((1, 2, 4, 8), (2, 4)):
        variant = kernel.replace("ROWS = 2, WARPS = 4", f"ROWS = {rows}, WARPS = {warps}")
        files.append(folder / f"rows{rows}_warps{warps}.py")
        files[-1].write_text(ENTRY.format(kernel=variant, name=files[-1].stem))
    return files


def from_cold(*arguments: str | Path) -> float:
    """The seconds that a whole command takes."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNELRANK_CACHE"] = cache
        runs, wall_s = judge(*arguments)
    if disturbed := [run["disturbed"] for run in passed(runs) if run["disturbed"]]:
        raise SystemExit(f"a run was disturbed: {disturbed[0]}")
    return wall_s


def main() -> int:
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        files = write_entries(Path(folder))
        batch_s = from_cold(*files)
        print(f"Eight entries from cold, as a batch: {batch_s:.1f} s", flush=True)
        serial_s = from_cold(*files, "--jobs=1")
    print(f"One after another: {serial_s:.1f} s, so {batch_s / serial_s:.2f} of that (target: a third)")
    return int(batch_s > serial_s / 3)


if __name__ == "__main__":
    raise SystemExit(main())
