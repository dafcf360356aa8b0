"""Entries as one batch from an empty cache, and then one at a time, to see that a batch changes no result.

Each entry must name its task, by its folder or a #!POPCORN line. It exits 1 if a target is missed.
"""

import os
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import Record, empty_cache, judge, parser_with_device, print_phases, print_table

LEAST_AN_HOUR = 1000
MOST_CHANGE = 0.02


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


def print_changes(batch: Sequence[Record], alone: Sequence[Record]) -> bool:
    """Say how entries fared alone, and return whether each kept its verdict and its score."""
    pairs = paired(batch, alone)
    rows = changes(pairs)
    shifts = sorted(
        abs(a["score_us"] / b["score_us"] - 1) for a, b in pairs if a["score_us"] and b["score_us"]
    )
    if shifts:
        middle = f"{statistics.median(shifts):.2%} at the median"
        print(f"{len(shifts)} have a score, which alone differs by {middle}, and {shifts[-1]:.2%} at most")
    print(f"Alone, {len(rows)} have another verdict, or are over {MOST_CHANGE:.0%} off")
    if rows:
        print_table(["Entry", "In the batch", "Alone"], rows)
    return not rows


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("entries", nargs="+", type=Path, metavar="ENTRY")
    given = parser.parse_args()
    files = [file.resolve() for file in given.entries]
    with empty_cache():
        batch, wall_s = judge(*files, device=given.device)
        an_hour, cores = 3600 * len(batch) / wall_s, len(os.sched_getaffinity(0))
        print(f"{len(batch)} entries in {wall_s:.0f} s on {cores} cores: {an_hour:,.0f} an hour", end=" ")
        print(f"(target: {LEAST_AN_HOUR:,})\n{dict(Counter(run['verdict'] for run in batch))}", flush=True)
        print_phases(batch)
        alone = judge(*files, "--jobs=1", device=given.device)[0]
    is_same = print_changes(batch, alone)
    return int(an_hour < LEAST_AN_HOUR or not is_same)


if __name__ == "__main__":
    raise SystemExit(main())
