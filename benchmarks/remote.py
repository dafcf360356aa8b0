"""How much later a verdict comes under `watch --ssh HOST` than under `watch` here.

HOST should be this machine, so that only the link differs. It exits 1 if the target is missed.
"""

import statistics
import tempfile
from pathlib import Path

from benchmarks.common import parser_with_device, print_table
from benchmarks.edit import waits_under_watch

MOST_LATER_S = 0.3
SAVES = 10
SOURCE = "from reference import ref_kernel as custom_kernel\n"


def median_wait_s(device: str, *flags: str) -> float:
    versions = [f"{SOURCE}# {number}\n" for number in range(SAVES)]
    with tempfile.TemporaryDirectory() as folder:
        entry = Path(folder, "entry.py")
        entry.write_text(SOURCE)
        return statistics.median(waits_under_watch(entry, versions, device, "--mode=test", *flags))


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("host", metavar="HOST")
    given = parser.parse_args()
    here_s = median_wait_s(given.device)
    there_s = median_wait_s(given.device, f"--ssh={given.host}")
    figures = [f"{seconds:.2f}" for seconds in (here_s, there_s, there_s - here_s, MOST_LATER_S)]
    print_table(["Here, s", "Over ssh, s", "Later, s", "Target"], [figures])
    return int(there_s - here_s > MOST_LATER_S)


if __name__ == "__main__":
    raise SystemExit(main())
