"""How well runs repeat, how long they take and how much GPU memory they use. Exits 1 on a missed target."""

import shutil
import tempfile
import threading
import time
from pathlib import Path

import pynvml

from benchmarks.common import ROOT, judge, passed, print_table

ENTRY = ROOT / "submissions" / "nvfp4_gemv" / "cuda_dp4a.py"
REPEATS = 5
FURTHER_ENTRIES = 4
POLL_S = 0.005


def further_entry_s(folder: Path, single_s: float) -> float:
    # One name in several folders: separate runs that share a warm build.
    for number in range(1 + FURTHER_ENTRIES):
        (folder / str(number)).mkdir(parents=True)
        shutil.copy(ENTRY, folder / str(number))
    runs, wall_s = judge(folder)
    passed(runs)
    return (wall_s - single_s) / FURTHER_ENTRIES


def peak_memory_gb(folder: Path) -> float:
    """Over all four tasks, with the reference as the entry. Its memory is counted, so this is a bound."""
    for task in (ROOT / "tasks").glob("*.yml"):
        (folder / task.stem).mkdir(parents=True)
        (folder / task.stem / "entry.py").write_text("from reference import ref_kernel as custom_kernel\n")
    pynvml.nvmlInit()
    cards = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    used_bytes: list[int] = []
    finished = threading.Event()

    def poll() -> None:
        while not finished.is_set():
            used_bytes.append(sum(pynvml.nvmlDeviceGetMemoryInfo(card).used for card in cards))
            time.sleep(POLL_S)

    threading.Thread(target=poll).start()
    try:
        passed(judge(folder)[0])
    finally:
        finished.set()
    return (max(used_bytes) - used_bytes[0]) / 1e9


def main() -> int:
    passed(judge(ENTRY, "--mode=test")[0])  # builds it
    repeats = [judge(ENTRY) for _ in range(REPEATS)]
    scores_us = [passed(runs)[0]["score_us"] for runs, _ in repeats]
    walls_s = [wall_s for _, wall_s in repeats]
    print(f"{repeats[0][0][0]['device']}: scores {scores_us} µs in {[round(s, 1) for s in walls_s]} s\n")
    with tempfile.TemporaryDirectory() as folder:
        figures = [
            (f"Spread of {REPEATS} runs' scores, %", 100 * (max(scores_us) / min(scores_us) - 1), 1),
            ("A whole ranked GEMV run, the slowest of those, s", max(walls_s), 10),
            ("Each further entry of a batch, s", further_entry_s(Path(folder, "batch"), min(walls_s)), 3),
            ("Peak GPU memory over the four tasks, GB", peak_memory_gb(Path(folder, "memory")), 8),
        ]
    print_table(
        ["Figure", "Measured", "Target"], [[name, f"{x:.2f}", f"≤ {most}"] for name, x, most in figures]
    )
    return int(any(measured > most for _, measured, most in figures))


if __name__ == "__main__":
    raise SystemExit(main())
