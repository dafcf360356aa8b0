"""Timestamps as records store them: UTC, and of one length, so that they sort as text."""

from datetime import datetime, timedelta, timezone

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_TICK = timedelta(microseconds=1)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def read(text: str) -> datetime:
    """Parse an ISO 8601 timestamp. Raise ValueError if it is malformed or has no time zone."""
    instant = datetime.fromisoformat(text.replace("Z", "+00:00"))
    if instant.tzinfo is None:
        raise ValueError(f"{text!r} has no time zone")
    return instant


def to_us(instant: datetime) -> int:
    """Convert to microseconds since the Unix epoch."""
    return (instant - _EPOCH) // _TICK


def from_us(since_epoch_us: int) -> str:
    """Convert microseconds since the Unix epoch to a record's timestamp."""
    return (_EPOCH + since_epoch_us * _TICK).isoformat(timespec="microseconds")


def label(instant: datetime) -> str:
    """Format a time for display, in the zone that it was given in."""
    return f"{instant:%Y-%m-%d %H:%M:%S %Z}".replace(":00 ", " ")
