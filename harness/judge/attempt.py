"""One run that is under way."""

from dataclasses import dataclass

from harness.common.locks import Progress
from harness.judge.findings import Findings
from harness.launch.staging import EntryFolder
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.task import Shapes


@dataclass(frozen=True)
class Attempt:
    """What is being judged, how, and what has been found so far."""

    submission: Submission
    options: Options
    shapes: Shapes
    seed: int
    folder: EntryFolder
    findings: Findings
    progress: Progress
