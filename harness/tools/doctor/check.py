"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal

# A warning is something that this machine cannot do; a failure is something that makes results untrue.
Status = Literal["ok", "warn", "fail"]


@dataclass(frozen=True)
class Check:
    """One thing that was checked, and how it came out."""

    section: str
    name: str
    status: Status
    detail: str
