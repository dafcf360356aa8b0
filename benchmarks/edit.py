"""The time from an edit to an entry's kernel to its verdict under `watch`, with the rebuild.

It edits a copy of the file, replacing OLD with NEW. It exits 1 if the target is missed.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import ROOT, parser_with_device, passed

MOST_S = 15


def waits_under_watch(entry: Path, versions: Sequence[str], device: str, *flags: str) -> list[float]:
    """Once the entry has passed, save each version by renaming. Gives the seconds to each one's verdict."""
    command = [sys.executable, "-m", "harness", "watch", str(entry), "--json", f"--out={entry.parent}"]
    command += [f"--device={device}", *flags]
    draft, waits_s = entry.with_name(".draft"), []
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as watcher:

        def await_verdict() -> None:
            assert watcher.stdout is not None
            if not (line := watcher.stdout.readline()):
                raise SystemExit(watcher.wait())
            passed([json.loads(line)])

        try:
            await_verdict()
            for version in versions:
                time.sleep(
                    random.uniform(0.5, 1)
                )  # a fixed pause would fall into step with the looks for a save
                draft.write_text(version)
                saved_at = time.monotonic()
                draft.replace(entry)
                await_verdict()
                waits_s.append(round(time.monotonic() - saved_at, 2))
        finally:
            watcher.terminate()
    return waits_s


def main() -> int:
    parser = parser_with_device(__doc__)
    parser.add_argument("entry", type=Path, metavar="ENTRY")
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("--task", default="nvfp4_gemv")
    given = parser.parse_args()
    source = given.entry.read_text()
    if (edited := source.replace(given.old, given.new)) == source:
        parser.error(f"replacing {given.old!r} changes nothing in {given.entry}")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["KERNELRANK_CACHE"] = cache
        (entry := Path(folder, "entry.py")).write_text(source)
        [wait_s] = waits_under_watch(entry, [edited], given.device, f"--task={given.task}")
    print(f"From the edit to its verdict: {wait_s} s (target: {MOST_S})")
    return int(wait_s > MOST_S)


if __name__ == "__main__":
    raise SystemExit(main())
