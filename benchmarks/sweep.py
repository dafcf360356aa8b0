"""Three sweeps of 48 variants of a CUDA entry, against judging each variant with a command of its own.

Each of the four starts from an empty build cache. It exits 1 if a sweep takes over a third of the time, or
its winner is over 1% slower than the best, both as the full search has timed them.
"""

import itertools
import tempfile
from pathlib import Path

from benchmarks.common import ROOT, judge, parser_with_device, print_row, print_table
from harness.submission.constants import definitions_of, with_values

ENTRY = ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"
# All of these are right. A wrong variant is soon judged, which would flatter the sweep.
VALUES = {"ROWS": ["1", "2", "4", "8"], "WARPS": ["1", "2", "4", "8"], "UNROLL": ["1", "2", "4"]}
SWEEPS = 3
MOST_SHARE = 1 / 3
MOST_SLOWER = 0.01


def entry_source() -> str:
    """The entry, with a third constant for how far its loop is unrolled."""
    source = ENTRY.read_text().replace("#pragma unroll 2", "#pragma unroll UNROLL")
    return source.replace("WARPS = 4;", "WARPS = 4, UNROLL = 2;")


def full_search(device: str, scratch: Path) -> tuple[dict[tuple[str, ...], float], float]:
    """The score of each setting that passes, and the seconds that all took."""
    source = entry_source()
    definitions = {name: definitions_of(name, source) for name in VALUES}
    scores_us = {}
    total_s = 0.0
    for setting in itertools.product(*VALUES.values()):
        file = scratch / "variant.py"
        file.write_text(with_values(source, definitions, dict(zip(VALUES, setting, strict=True))))
        cache = {"KERNELRANK_CACHE": str(scratch / "cache")}
        [run], wall_s = judge(file, "--mode=benchmark", device=device, environment=cache)
        total_s += wall_s
        if run["score_us"]:
            scores_us[setting] = run["score_us"]
    return scores_us, total_s


def main() -> int:
    device = parser_with_device(__doc__).parse_args().device
    flags = [f"--set={name}={','.join(values)}" for name, values in VALUES.items()]
    is_met = True
    with tempfile.TemporaryDirectory() as scratch:
        scores_us, full_s = full_search(device, Path(scratch))
        print(f"One at a time: {full_s:.0f} s, and {len(scores_us)} variants pass")
        print_table(["Sweep, s", "Share", "Winner", "Slower than the best"], [])
        file = Path(scratch, "entry.py")
        file.write_text(entry_source())
        for number in range(SWEEPS):
            cache = {"KERNELRANK_CACHE": f"{scratch}/cache-{number}"}
            lines, wall_s = judge(file, *flags, verb="sweep", device=device, environment=cache)
            winner = tuple(str(lines[-1]["best"][name]) for name in VALUES)
            slower = scores_us[winner] / min(scores_us.values()) - 1
            print_row([f"{wall_s:.0f}", f"{wall_s / full_s:.2f}", " ".join(winner), f"{slower:.1%}"])
            is_met &= wall_s <= MOST_SHARE * full_s and slower <= MOST_SLOWER
    return int(not is_met)


if __name__ == "__main__":
    raise SystemExit(main())
