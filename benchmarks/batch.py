"""Entries as one batch from an empty cache, and then one at a time, to see that a batch changes no result.

Each entry must name its task, by its folder or a #!POPCORN line. It exits 1 if a target is missed.
"""

import os
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.common import judge, parser_with_device, print_table

LEAST_AN_HOUR = 1000
MOST_CHANGE = 0.02
Record = Mapping[str, Any]


def paired(batch: Sequence[Record], alone: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Each entry's two records. A batch may finish its entries in any order."""

    def identity(run: Record) -> list[str]:
        return [run[key] for key in ("task", "author", "submission", "sha256")]

    batch, alone = sorted(batch, key=identity), sorted(alone, key=identity)
    if [*map(identity, batch)] != [*map(identity, alone)]:
        raise SystemExit("the batch did not judge the same entries; perhaps one is another's helper")
    return [*zip(batch, alone, strict=True)]


def changes(pairs: Sequence[tuple[Record, Record]]) -> list[list[str]]:
    """A row for each entry whose verdict or score is not what it gets alone."""
    rows = []
    for together, alone in pairs:
        name = f"{alone['task']}/{alone['submission']}"
        if together["verdict"] != alone["verdict"]:
            rows.append([name, together["verdict"], alone["verdict"]])
        elif alone["score_us"] and abs((together["score_us"] or 0) / alone["score_us"] - 1) > MOST_CHANGE:
            rows.append([name, *(f"{run['score_us']} µs" for run in (together, alone))])
    return rows


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("entries", nargs="+", type=Path, metavar="ENTRY")
    given = parser.parse_args()
    files = [file.resolve() for file in given.entries]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERNELRANK_CACHE"] = cache
        batch, wall_s = judge(*files, device=given.device)
        an_hour, cores = 3600 * len(batch) / wall_s, len(os.sched_getaffinity(0))
        print(f"{len(batch)} entries in {wall_s:.0f} s on {cores} cores: {an_hour:,.0f} an hour", end=" ")
        print(f"(target: {LEAST_AN_HOUR:,})\n{dict(Counter(run['verdict'] for run in batch))}", flush=True)
        alone = [run for file in files for run in judge(file, device=given.device)[0]]
    rows, scored = changes(paired(batch, alone)), sum(bool(run["score_us"]) for run in alone)
    print(
        f"Alone, {scored} have a score; {len(rows)} have another verdict, or are over {MOST_CHANGE:.0%} off"
    )
    if rows:
        print_table(["Entry", "In the batch", "Alone"], rows)
    return int(an_hour < LEAST_AN_HOUR or bool(rows))


if __name__ == "__main__":
    raise SystemExit(main())
