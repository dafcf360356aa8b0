"""How much later a verdict comes under `watch` with `--server` or `--ssh` than with neither.

Both ends are this machine, so that only the link differs. It exits 1 if the target is missed.
"""

import statistics
import tempfile
from pathlib import Path

from benchmarks.common import parser_with_device, print_table
from benchmarks.edit import waits_under_watch
from benchmarks.served import Server

MOST_LATER_S = 0.3
SAVES = 20
SOURCE = "from reference import ref_kernel as custom_kernel\n"


def median_wait_s(device: str, *flags: str) -> float:
    versions = [f"{SOURCE}# {number}\n" for number in range(SAVES)]
    with tempfile.TemporaryDirectory() as folder:
        entry = Path(folder, "entry.py")
        entry.write_text(SOURCE)
        return statistics.median(waits_under_watch(entry, versions, device, *flags))


def through_a_server_s(device: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        server = Server("harness", Path(folder), f"--device={device}")
        try:
            [token] = server.invite("ann")
            return median_wait_s("auto", f"--server={server.url}", f"--token={token}")
        finally:
            server.kill()


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("--ssh", metavar="HOST", help="also measure through ssh to this machine")
    given = parser.parse_args()
    here_s = median_wait_s(given.device)
    waits_s = {"Here": here_s, "--server": through_a_server_s(given.device)}
    if given.ssh:
        waits_s["--ssh"] = median_wait_s(given.device, f"--ssh={given.ssh}")
    rows = [[way, f"{wait_s:.2f}", f"{wait_s - here_s:.2f}"] for way, wait_s in waits_s.items()]
    print_table(["Judged", "Median wait, s", "Later, s"], rows)
    return int(max(waits_s.values()) - here_s > MOST_LATER_S)


if __name__ == "__main__":
    raise SystemExit(main())
