"""A verdict in a few lines, for whoever is to write the next attempt."""

from harness.common.text import printable, shorten
from harness.model.verdict import Verdict

# In characters. With the advice, a feedback stays under 2,000.
_DETAILS_LIMIT = 1600
_ADVICE = {
    Verdict.WRONG: "Mend the computation, so that every call's result agrees with the reference's.",
    Verdict.UNFAIR: "Take out what breaks that rule.",
    Verdict.BUILD_ERROR: "Mend the first error, and give the whole file again, with nothing around it.",
    Verdict.CRASHED: "Mend what raised or faulted. In a kernel, check bounds, alignment and launch sizes.",
    Verdict.TIMEOUT: "Look for a loop or a wait that never ends, or do less work.",
    Verdict.UNSUPPORTED: "Do without what is named: it is not available here.",
    Verdict.HARNESS_ERROR: "This is not the source's fault. Judge it again, unchanged.",
}


def feedback(verdict: Verdict, details: str) -> str:
    details = shorten(printable(details, keep="\n\t"), _DETAILS_LIMIT)
    lines = [f"{verdict}: {details}"]
    if verdict in _ADVICE:
        lines.append(_ADVICE[verdict])
    return "\n".join(lines)
