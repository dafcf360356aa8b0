"""An entry under compute-sanitizer, with each finding traced to a line of the entry's own file."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from harness.builds.lines import entry_line
from harness.model import bundle
from harness.model.verdict import Failure, Verdict
from harness.tools.profiling.session import LoadedEntry, Subject, Tool, ToolOutcome, run_under_tool
from harness.tools.profiling.tools import WITH_LINES, find_tool

_PREFIX = "========="
_PLACE = re.compile(r" in (/[^\n]*?|submission\.py):(\d+)")
_SUMMARY = re.compile(r"ERROR SUMMARY: (\d+) error|RACECHECK SUMMARY: .*?\((\d+) errors?, (\d+) warning")
_NOT_A_FINDING = re.compile(
    r"COMPUTE-SANITIZER|.*SUMMARY:|Target application|Error: process didn't terminate"
)
_BACKTRACE = ("Saved host backtrace", "Host Frame:", "Device Frame:")
# A fault in a kernel is reported once for each thread.
_MOST_REPORTS = 50


@dataclass(frozen=True)
class Finding:
    """One kind of error, at one line."""

    what: str
    line: int | None  # in the entry's file
    code: str  # that line
    details: list[str]


@dataclass(frozen=True)
class Sanitized:
    """What the sanitizer found, or why it could not run."""

    outcome: ToolOutcome
    failure: Failure | None
    count: int
    findings: list[Finding]  # one for each kind and line
    log: str
    shape_count: int


def sanitize(subject: Subject, check: str) -> Sanitized:
    """Call the entry under one of the sanitizer's tools."""
    program = find_tool("compute-sanitizer", "it with the CUDA toolkit")
    shapes = [*subject.shapes.tests, *subject.shapes.benchmarks]
    if check != "memcheck":
        # The other tools follow every access, which takes minutes at a benchmark's size.
        shapes = shapes[:2]

    def work(entry: LoadedEntry) -> None:
        for shape in shapes:
            entry.call(shape, first=True)

    command = [
        *(program, f"--tool={check}", "--target-processes=application-only", "--log-file=sanitizer.log"),
        *("--strip-paths=no", "--report-api-errors=no", f"--print-limit={_MOST_REPORTS}"),
    ]
    # Without torch's cache each tensor is an allocation, whose ends the sanitizer knows.
    environment = WITH_LINES | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    with run_under_tool(subject, Tool(command, environment), shapes, work) as outcome:
        log = outcome.read("sanitizer.log").decode(errors="replace")
        findings = read_findings(log, subject.submission.source, outcome.read)
    summary = _SUMMARY.search(log)
    failure = outcome.failure
    count = sum(int(number) for number in summary.groups() if number) if summary else 0
    tool_failed = not count and (findings or not (summary or failure))
    if tool_failed:  # what it printed is a complaint of its own
        said = findings[0].what if findings else outcome.log.strip()[-300:] or "it gave no summary"
        failure = Failure(Verdict.HARNESS_ERROR, f"compute-sanitizer failed: {said}")
        findings = []
    return Sanitized(outcome, failure, count, findings, log, len(shapes))


def read_findings(log: str, source: str, read: Callable[[str], bytes]) -> list[Finding]:
    """Parse the sanitizer's log. `read` gives a file that the entry generated."""
    entry = bundle.split(source)[bundle.MAIN].split("\n")
    findings: dict[tuple[str, int | None], Finding] = {}

    def line_of(place: re.Match[str]) -> int | None:
        if place[1].rpartition("/")[2] == "submission.py":
            return int(place[2]) if 0 < int(place[2]) <= len(entry) else None
        return entry_line(read(place[1]).decode(errors="replace").split("\n"), int(place[2]), entry)

    def located(place: re.Match[str]) -> str:
        line = line_of(place)
        return f" in line {line}" if line else f" in {place[1].rpartition('/')[2]}:{place[2]}"

    for report in re.split(rf"\n(?={_PREFIX} \S)", log):
        stripped = [line.removeprefix(_PREFIX).strip() for line in report.splitlines()]
        lines = [text for text in stripped if text]
        if lines and not _NOT_A_FINDING.match(lines[0]):
            # The innermost place that is the entry's: a kernel's line, else that of its launch.
            line = next(filter(None, map(line_of, _PLACE.finditer(report))), None)
            what, *details = (_PLACE.sub(located, text) for text in lines if not text.startswith(_BACKTRACE))
            code = entry[line - 1].strip() if line else ""
            findings.setdefault((re.sub(r"0x\w+", "", what), line), Finding(what, line, code, details))
    return list(findings.values())
