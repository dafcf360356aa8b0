"""`one`: a cold build beside plain `load_inline`. `batch`: a cold batch beside one entry at a time.

With no argument it does both. It exits 1 if the batch misses its target.
"""

import ast
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import ROOT, judge, passed, run_parts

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


def write_entries(folder: Path) -> list[Path]:
    assignments = (node for node in ast.parse(KERNEL.read_text()).body if isinstance(node, ast.Assign))
    kernel = ast.literal_eval(next(assignments).value)
    files = []
    for rows, warps in itertools.product((1, 2, 4, 8), (2, 4)):
        variant = kernel.replace("ROWS = 2, WARPS = 4", f"ROWS = {rows}, WARPS = {warps}")
        files.append(folder / f"rows{rows}_warps{warps}.py")
        files[-1].write_text(ENTRY.format(kernel=variant, name=files[-1].stem))
    return files


def from_cold(*arguments: str | Path) -> tuple[float, float]:
    """The seconds that the first entry's run spent in `load_inline`, and the whole command's."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as out:
        os.environ["KERNELRANK_CACHE"] = cache
        runs, wall_s = judge(*arguments, out=out)
        log = Path(out, "results", "runs", f"{passed(runs)[0]['id']}.log").read_text()
    if disturbed := [run["disturbed"] for run in runs if run["disturbed"]]:
        raise SystemExit(f"a run was disturbed: {disturbed[0]}")
    return float(log.split()[-1]), wall_s


def one(files: list[Path]) -> bool:
    """At the same time, so that both see the host in the same state. Together they use five cores."""
    with tempfile.TemporaryDirectory() as cache:
        path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])  # for ninja
        environment = os.environ | {"TORCH_EXTENSIONS_DIR": cache, "PATH": path}
        with subprocess.Popen([sys.executable, files[0]], env=environment, stdout=subprocess.PIPE) as plain:
            ours_s = from_cold(files[0], "--mode=test")[0]
            plain_s = float(plain.communicate()[0].split()[-1])
    print(f"A cold build: {plain_s:.1f} s with plain load_inline, {ours_s:.1f} s in kernelrank", flush=True)
    return True


def batch(files: list[Path]) -> bool:
    batch_s = from_cold(*files)[1]
    print(f"Eight entries from cold, as a batch: {batch_s:.1f} s", flush=True)
    serial_s = from_cold(*files, "--jobs=1")[1]
    print(f"One after another: {serial_s:.1f} s, so {batch_s / serial_s:.2f} of that (target: a third)")
    return batch_s <= serial_s / 3


def main() -> int:
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        return run_parts([one, batch], write_entries(Path(folder)), __doc__)


if __name__ == "__main__":
    raise SystemExit(main())
