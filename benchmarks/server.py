"""`crowd`: 300 people send 3,000 entries in ten minutes to a server that has 200,000 earlier records of
10,000 authors, and is killed three times. Its judge is a stand-in.
`real`: 50 entries through the real judge, with the same kills.

With no argument it does both. It exits 1 if a target is missed.
"""

import json
import random
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import IncompleteRead
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT, print_table, run_parts
from benchmarks.scale import write_records
from benchmarks.served import Server, Uploader
from harness.service.client import Unreachable
from harness.store.store import Store

KILLS = 3
INVITED = 10_000
BOARD = "/tasks/nvfp4_gemv"
QUERIES = (
    BOARD + "?q=author{}",
    BOARD + "?sort=S2&order=descending&page=1{}",
    "/?q={}",
    "/?sort=Author&page=1{}",
)
MOST_MS = 200
PAGES_A_SECOND = 10


def _until_answered(request: Callable[[], Any]) -> tuple[Any, float]:
    """The answer, and the milliseconds of the try that got it."""
    while True:
        with suppress(Unreachable, OSError, IncompleteRead):
            started = time.monotonic()
            return request(), 1000 * (time.monotonic() - started)
        time.sleep(random.uniform(0.5, 3))


def _compete(server: Server, store: Store, people: int, sources: list[str], duration_s: float) -> bool:
    """Send the sources at random times, while others look at the board."""
    tokens = server.invite(*(f"person{number}" for number in range(INVITED)))
    clients = [Uploader(server.url, token) for token in tokens[:people]]
    draw = random.Random(0)
    while b"being worked out" in server.page(BOARD):
        time.sleep(1)
    earlier_bytes, started = store.runs_file.stat().st_size, time.monotonic()

    def upload(number: int) -> tuple[Any, float]:
        client = clients[number % people]
        entry, took_ms = _until_answered(lambda: client.submit(f"v{number}.py", sources[number].encode()))
        return (client, entry), took_ms

    def restart(_: int) -> None:
        server.kill()
        server.start()

    def look(_: int) -> tuple[Any, float]:
        return None, _until_answered(lambda: server.page(BOARD))[1]

    def sort_or_search(number: int) -> tuple[Any, float]:
        query = QUERIES[number % len(QUERIES)].format(number)
        return None, _until_answered(lambda: server.page(query))[1]

    counts: dict[Callable[[int], Any], int] = {
        upload: len(sources),
        look: int(PAGES_A_SECOND * duration_s),
        sort_or_search: int(duration_s),
    }
    plan = [(draw.uniform(0, duration_s), what, n) for what, count in counts.items() for n in range(count)]
    plan += [(duration_s * (n + 1) / (KILLS + 1), restart, n) for n in range(KILLS)]
    with ThreadPoolExecutor(200) as pool:
        begun = []
        for at_s, what, number in sorted(plan, key=lambda it: it[0]):
            time.sleep(max(0, started + at_s - time.monotonic()))
            begun.append((what, pool.submit(what, number)))
        uploads, looks, searches = ([it.result() for what, it in begun if what is kind] for kind in counts)

    ended = []
    for (client, entry), _ in uploads:
        while (entry := client.get(f"entries/{entry['id']}"))["state"] in ("waiting", "running"):
            time.sleep(0.5)
        ended.append(entry)
    with store.runs_file.open("rb") as file:
        file.seek(earlier_bytes)
        records = Counter((run["author"], run["submitted_at"]) for run in map(json.loads, file))
    once = sum(records[entry["author"], entry["submitted_at"]] == 1 for entry in ended)
    verdicts = dict(Counter(entry["verdict"] for entry in ended))
    print(f"{len(ended):,} acknowledged, of which {once:,} have exactly one record: {verdicts}")
    print(f"{records.total() - once:,} more were saved just before a kill, and so were sent again")
    rows, met = [], once == len(ended)
    for name, timed in (("Upload", uploads), ("Board page", looks), ("Sorting or search", searches)):
        cuts = statistics.quantiles([took_ms for _, took_ms in timed], n=100)
        rows.append([name, f"{len(timed):,}", *(f"{cuts[at - 1]:.0f} ms" for at in (50, 95, 99))])
        met &= cuts[94] <= MOST_MS
    print_table(["Request", "Count", "Median", "95th percentile", "99th"], rows)
    return met


def _on_a_server(module: str, folder: Path, people: int, sources: list[str], duration_s: float) -> bool:
    server = Server(module, folder)
    try:
        return _compete(server, Store(folder), people, sources, duration_s)
    finally:
        server.kill()


def crowd(scratch: Path) -> bool:
    write_records(folder := scratch / "crowd", 200_000, 40, INVITED)
    draw, code = random.Random(0), (ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py").read_text()
    lines = [
        f"# passed {draw.uniform(20, 300):.3f}" if draw.random() < 0.7 else "# wrong" for _ in range(3000)
    ]
    return _on_a_server("benchmarks.stand_in", folder, 300, [f"{line}\n{code}" for line in lines], 600)


def real(scratch: Path) -> bool:
    sources = [f"from reference import ref_kernel as custom_kernel  # {number}\n" for number in range(50)]
    return _on_a_server("harness", scratch / "real", 10, sources, 120)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        raise SystemExit(run_parts([crowd, real], Path(temporary), __doc__))
