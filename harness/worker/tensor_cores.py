"""Hears what the emulated tensor cores report of an entry's kernels, and says it with the entry's lines."""

import ctypes
import mmap
from collections.abc import Sequence

from harness.builds.artefacts import About
from harness.builds.entry_files import EntryFiles
from harness.compat.notes import Notes
from harness.compat.tcgen05.faults import OTHER_SITE, PAGE_ADDRESS, PAGE_BYTES, faults_in
from harness.device.driver import check, cu
from harness.model.bundle import MAIN
from harness.model.cause import Cause
from harness.model.verdict import Failure, Verdict


def map_report_page() -> None:
    """Give the GPU the page that kernels report in. Its address is fixed, so no module has to be told it."""
    system_mmap = ctypes.CDLL(None).mmap
    system_mmap.restype = ctypes.c_void_p
    system_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    access = mmap.PROT_READ | mmap.PROT_WRITE
    kind = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS
    if system_mmap(PAGE_ADDRESS, PAGE_BYTES, access, kind, -1, 0) == PAGE_ADDRESS:
        check(cu.cuMemHostRegister(PAGE_ADDRESS, PAGE_BYTES, cu.CU_MEMHOSTREGISTER_DEVICEMAP))
        if int(check(cu.cuMemHostGetDevicePointer(PAGE_ADDRESS, 0))) == PAGE_ADDRESS:
            return
    raise Failure(Verdict.UNSUPPORTED, "emulated tensor cores need a GPU that shares the host's addresses")


class TensorCoreFaults:
    """Turns the reports into warnings in the notes, or into a failure."""

    def __init__(self, notes: Notes) -> None:
        map_report_page()
        self._notes = notes
        self._entry = EntryFiles()
        self._sites: dict[str, About] = {}
        self._said: set[tuple[str, str]] = set()

    def built(self, name: str, outcome: Sequence[About] | Failure) -> None:
        """Learn the instructions of a module that was built."""
        if isinstance(outcome, Failure):
            return
        for about in outcome:
            self._sites.update(dict.fromkeys(about.sites, about))

    def collect(self) -> Failure | None:
        """Take what has been reported since last time. Returns the failure if a kernel was ended."""
        faults = sorted(faults_in(ctypes.string_at(PAGE_ADDRESS, PAGE_BYTES)), key=lambda fault: fault.site)
        ctypes.memset(PAGE_ADDRESS, 0, PAGE_BYTES)
        verdict = None
        reasons = []
        for fault in faults:
            # An unrolled loop has many instructions for one line. A library has one line for all its waits.
            place = self._place_of(fault.site)
            kind = fault.text if fault.verdict is Verdict.TIMEOUT else fault.name
            if (kind, place) in self._said:
                continue
            self._said.add((kind, place))
            text = f"{place} {fault.text.replace(OTHER_SITE, self._place_of(fault.other_site))}"
            if fault.verdict:
                verdict = verdict or fault.verdict
                reasons.append(text)
            else:
                self._notes.diagnose(text)
        if verdict is None:
            return None
        cause = Cause.TENSOR_CORES if verdict is Verdict.CRASHED else None
        return Failure(verdict, "\n".join(reasons), cause)

    def _place_of(self, site: int) -> str:
        about = self._sites.get(str(site), About())
        name, numbers = about.sites.get(str(site), ("an instruction", []))
        found = dict.fromkeys(filter(None, (self._entry.locate(about.source, number) for number in numbers)))
        lines = [f"line {line}" if file == MAIN else f"{file}:{line}" for file, line in found]
        callers = f" (called from {', '.join(lines[1:])})" if lines[1:] else ""
        return f"{name} at {lines[0]}{callers}" if lines else name
