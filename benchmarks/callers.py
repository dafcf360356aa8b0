"""64 callers send 2,000 calls over 200 problems through one `Judge(server=)`, and the server is killed once.

The server judges on the CPU. Among the calls are crashes, hangs and cancellations. It exits 1 unless each
call that was not cancelled gets the verdict that it should, once, and the server's memory is flat.
"""

import argparse
import asyncio
import os
import random
import statistics
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

from benchmarks.common import print_table
from benchmarks.served import Server
from harness import Judge, Run
from harness.store.queue import Queue

CALLERS = 64
MOST_GROWTH = 0.05
PROBLEM = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2 + {number}
def get_inputs():
    return [torch.randn(16, 16)]
def get_init_inputs():
    return []
"""
ENTRY = """import os, torch
class ModelNew(torch.nn.Module):
    def forward(self, x):
        {body}
"""
CANCELLED = "cancelled"
# Each with its outcome, and how many of every 100 calls it is.
KINDS = [
    ("return x * 2 + {number}", "passed", 50),
    ("return x", "wrong", 20),
    ("return (", "build-error", 12),
    ("raise ValueError", "crashed", 8),
    ("os._exit(0)", "crashed", 4),
    ("while True: pass", "timeout", 1),
    ("while True: pass", CANCELLED, 5),
]


def held_mb(server: Server) -> float:
    """The memory of the server and its judge. Workers come and go, and are left out."""
    total = 0
    with suppress(psutil.Error):
        own = psutil.Process(server.process.pid)
        total = sum(process.memory_info().rss for process in (own, *own.children()))
    return total / 1e6


async def call_all(
    judge: Judge, server: Server, count: int, problems: int
) -> tuple[list[tuple[str, Run]], list[float]]:
    """Each run with the verdict that it should have, and the server's memory as each came."""
    draw = random.Random(0)
    cycle = [(body, outcome) for body, outcome, share in KINDS for _ in range(share)]
    plan = iter(range(count))
    runs: list[tuple[str, Run]] = []
    readings_mb: list[float] = []

    async def caller() -> None:
        for at in plan:
            if at == count // 4:
                server.kill()
                await asyncio.to_thread(server.start)
            body, outcome = cycle[at * 7 % len(cycle)]
            number = draw.randrange(problems)
            call = judge.arun(
                ENTRY.format(body=body.format(number=number)) + f"# {at}",
                problem=PROBLEM.format(number=number),
                mode="test",
                timeout_s=3,
                deadline_s=draw.uniform(0, 40) if outcome == CANCELLED else None,
            )
            with suppress(TimeoutError):
                runs.append(("timeout" if outcome == CANCELLED else outcome, await call))
                readings_mb.append(held_mb(server))

    await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return runs, readings_mb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--problems", type=int, default=200)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KERNELRANK_CACHE"] = f"{scratch}/cache"
        server = Server("harness", Path(scratch), "--device=cpu", "--accept-problems")
        try:
            [token] = server.invite("trainer", "--organiser")
            started = time.monotonic()
            with Judge(server=server.url, token=token) as judge:
                runs, readings_mb = asyncio.run(call_all(judge, server, given.calls, given.problems))
        finally:
            server.kill()
        with closing(Queue(Path(scratch, "results"))) as queue:
            jobs = Counter(job.sha256 for job in queue.where("1"))
    right = sum(run.verdict == wanted for wanted, run in runs)
    twice = sum(count > 1 for count in jobs.values())
    cancelled = given.calls - len(runs)
    print(f"{given.calls:,} calls in {time.monotonic() - started:.0f} s; {cancelled:,} were cancelled.")
    print(
        f"{right:,} of the other {len(runs):,} as expected:",
        dict(Counter(str(run.verdict) for _, run in runs)),
    )
    print(f"{twice} made more than one job.")
    tenth = len(readings_mb) // 10
    medians_mb = [statistics.median(readings_mb[at * tenth : (at + 1) * tenth]) for at in range(10)]
    print_table(
        ["Tenth of the calls", *map(str, range(1, 11))], [["MB", *(f"{it:.0f}" for it in medians_mb)]]
    )
    is_flat = medians_mb[-1] <= medians_mb[3] * (1 + MOST_GROWTH)  # the first whole tenth after the kill
    return int(right < len(runs) or bool(twice) or not is_flat)


if __name__ == "__main__":
    raise SystemExit(main())
