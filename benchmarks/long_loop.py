"""1,000 sources through one `Judge` on the CPU, with crashes and hangs among them.

It exits 1 unless each gets the verdict that it should, and memory is flat: the last 100 runs may take at
most 5% more than the second 100 did.
"""

import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.common import print_table
from harness import Judge

COUNT, STRETCH, MOST_GROWTH = 1000, 100, 0.05
HEAD = "import ctypes, os, torch\nfrom reference import ref_kernel\ndef custom_kernel(data):\n    "
# Each with its verdict, and how many of every 50 sources it is.
KINDS = {
    "return ref_kernel(data)": ("passed", 20),
    "print('x' * 100_000); return data[-1]": ("wrong", 10),
    "return (": ("build-error", 8),
    "raise ValueError": ("crashed", 5),
    "ctypes.string_at(0)": ("crashed", 3),
    "os._exit(0)": ("crashed", 2),
    "data[0].view(torch.uint8).zero_(); return data[-1]": ("unfair", 1),
    "while True: pass": ("timeout", 1),
}


def usage(folder: Path) -> tuple[float, int, int, int]:
    """The MB of memory and the open files of this process and its children, and the cache's files and KB."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    memory, open_files = 0, 0
    for process in processes:
        try:
            memory, open_files = memory + process.memory_info().rss, open_files + process.num_fds()
        except psutil.Error:  # a worker that was just ending
            continue
    files = [*folder.rglob("*")]
    return memory / 1e6, open_files, len(files), sum(file.lstat().st_blocks for file in files) // 2


def main() -> int:
    cycle = [(body, verdict) for body, (verdict, count) in KINDS.items() for _ in range(count)]
    plan = [cycle[number * 7 % len(cycle)] for number in range(COUNT)]
    sources = (f"{HEAD}{body}\n# {number}" for number, (body, _) in enumerate(plan))
    verdicts, readings, started = [], [], time.monotonic()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNELRANK_CACHE"] = cache
        with Judge(device="cpu") as judge:
            for number, run in enumerate(judge.run_many(sources, mode="test", timeout_s=3)):
                verdicts.append(str(run.verdict))
                readings += [usage(Path(cache))] if number % 10 == 0 else []
    right = sum(verdict == wanted for verdict, (_, wanted) in zip(verdicts, plan, strict=True))
    print(
        f"{right:,} of {COUNT:,} as expected, in {time.monotonic() - started:.0f} s:", dict(Counter(verdicts))
    )
    step = STRETCH // 10
    medians = [
        [*map(statistics.median, zip(*readings[at : at + step], strict=True))]
        for at in range(0, len(readings), step)
    ]
    rows = [[f"{(at + 1) * STRETCH:,}", *(f"{it:,.0f}" for it in row)] for at, row in enumerate(medians)]
    print_table(["Runs", "Memory, MB", "Open files", "Files in the cache", "Its KB"], rows)
    return int(right < COUNT or medians[-1][0] > medians[1][0] * (1 + MOST_GROWTH))


if __name__ == "__main__":
    raise SystemExit(main())
