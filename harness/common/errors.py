"""Errors that end a command with a message instead of a traceback."""


class UsageError(Exception):
    """The call or a task file is wrong. The message says what, where, and what to do. Exit 2."""


class MachineError(Exception):
    """The machine or the harness failed, through no fault of an entry. Exit 3."""


class JudgeLost(MachineError):
    """A judge died or hung, so what it was doing may be tried again on another."""


class NeedsQuietHost(MachineError):
    """Other work on the machine may have changed how a run came out, so it is to be done again without."""

    # What the judge needs to go on, if the entry's own run is sound and only a further one needs quiet.
    judged: object = None


class GaveUp(MachineError):
    """A batch has ended, but some of its entries kept losing their judges, and have no run."""


class NeedsWholeDevice(NeedsQuietHost):
    """A run lacked memory, some of which even an idle second judge holds."""
