"""Instants, as records write them: UTC, and of one length, so that they sort as text."""

from datetime import datetime, timezone


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")
