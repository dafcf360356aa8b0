"""Model-written kernels with published verdicts, from an empty cache: as a suite, and through a server.

Each RUN is one level's KernelBench run folder, with its eval_results.json. A seed chooses the kernels, half
of them published as right. Some are then judged one at a time. It exits 1 if a target is missed.
"""

import json
import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.batch import print_changes
from benchmarks.common import Record, empty_cache, judge, parser_with_device, print_phases, print_table
from benchmarks.served import Server, Uploader
from harness.model.cause import Cause
from harness.model.refusal import Refusal

LEAST_AN_HOUR = 2000
MOST_LOSS_ON_A_SERVER = 0.15


class Kernel(NamedTuple):
    """A published kernel, and whether its own evaluator passed it."""

    file: Path
    is_right: bool


def kernels_in(run: Path) -> Iterator[Kernel]:
    for number, samples in json.loads((run / "eval_results.json").read_bytes()).items():
        for sample in samples:
            for file in run.glob(f"level_*_problem_{number}_sample_{sample['sample_id']}_kernel.py"):
                if file.is_file():
                    yield Kernel(file, sample["correctness"])


def choose(kernels: Sequence[Kernel], count: int, seed: int) -> dict[str, Kernel]:
    """The chosen kernels, by their names in a run folder. Those for one problem become its samples."""
    draw = random.Random(seed)
    right = [kernel for kernel in kernels if kernel.is_right]
    wrong = [kernel for kernel in kernels if not kernel.is_right]
    if len(right) < count - count // 2 or len(wrong) < count // 2:
        raise SystemExit(f"these folders have only {len(right)} right kernels, and {len(wrong)} others")
    chosen = draw.sample(right, count - count // 2) + draw.sample(wrong, count // 2)
    draw.shuffle(chosen)
    samples: Counter[str] = Counter()
    named = {}
    for kernel in chosen:
        problem = kernel.file.name.partition("_sample_")[0]
        named[f"{problem}_sample_{samples[problem]}_kernel.py"] = kernel
        samples[problem] += 1
    return named


def file_name(run: Record) -> str:
    return Path(run["path"]).name


def run_suite(
    problems: Path, kernels: dict[str, Kernel], device: str, *flags: str
) -> tuple[list[Record], float]:
    """The kernels' records, and the seconds that one `suite` took for them."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "published")  # which names their author
        folder.mkdir()
        for name, kernel in kernels.items():
            shutil.copy(kernel.file, folder / name)
        lines, wall_s = judge(problems, folder, *flags, device=device, verb="suite")
    return lines[:-1], wall_s


def seconds_on_a_server(
    problems: Path, kernels: dict[str, Kernel], runs: Sequence[Record], device: str
) -> float:
    """Upload each kernel for the task of its run, and wait for them all. Starting the server counts."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        server = Server("harness", Path(folder), f"--competition={problems}", f"--device={device}")
        try:
            [token] = server.invite("organiser", "--organiser")
            client = Uploader(server.url, token)
            client.organise("rules", most_waiting=len(runs))
            entries = []
            for run in runs:
                content = kernels[file_name(run)].file.read_bytes()
                try:
                    entries.append(client.submit(file_name(run), content, task=run["task"]))
                except Refusal:
                    if run["cause"] != Cause.UNREADABLE:  # for such a file, the refusal is the answer
                        raise
            for entry in entries:
                while client.get(f"entries/{entry['id']}")["state"] in ("waiting", "running"):
                    time.sleep(0.2)
            return time.monotonic() - started
        finally:
            server.kill()


def print_verdicts(kernels: dict[str, Kernel], runs: Sequence[Record]) -> None:
    counts = Counter((kernels[file_name(run)].is_right, run["verdict"]) for run in runs)
    rows = [
        ["right" if is_right else "wrong", verdict, str(count)]
        for (is_right, verdict), count in sorted(counts.items())
    ]
    print_table(["Published as", "Here", "Count"], rows)
    for run in runs:
        kernel = kernels[file_name(run)]
        if kernel.is_right != (run["verdict"] == "passed"):
            print(f"{kernel.file} is {run['verdict']}. {run['reason']}")


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("problems", type=Path, metavar="PROBLEMS", help="the folder of all levels")
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alone", type=int, default=20, help="how many to judge again, one at a time")
    parser.add_argument("--no-server", action="store_true")
    given = parser.parse_args()
    problems = given.problems.resolve()
    kernels = choose([it for run in sorted(given.runs) for it in kernels_in(run)], given.count, given.seed)

    with empty_cache():
        runs, wall_s = run_suite(problems, kernels, given.device)
        an_hour = 3600 * len(runs) / wall_s
        print(f"{len(runs)} kernels in {wall_s:.0f} s: {an_hour:,.0f} an hour (target: {LEAST_AN_HOUR:,})")
        print_phases(runs)
        print_verdicts(kernels, runs)
        met = [an_hour >= LEAST_AN_HOUR]
        if given.alone:
            some = dict([*kernels.items()][: given.alone])
            alone, _ = run_suite(problems, some, given.device, "--jobs=1")
            met.append(print_changes([run for run in runs if file_name(run) in some], alone))
    if not given.no_server:
        with empty_cache():
            share = wall_s / seconds_on_a_server(problems, kernels, runs, given.device)
        print(f"Through a server: {share * an_hour:,.0f} an hour, which is {share:.0%} of that")
        met.append(share >= 1 - MOST_LOSS_ON_A_SERVER)
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
