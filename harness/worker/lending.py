"""Lets other runs have the device while a compiler works. launch/process.py is the other end."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from harness.transport.channel import Message


class DeviceLender:
    """Tells the judge when the device is free, and waits to have it back. Its blocks may be nested."""

    def __init__(self, send: Callable[[Message], None], await_judge: Callable[[], object]) -> None:
        self._send = send
        self._await_judge = await_judge
        # Waits for queued kernels, which would disturb the borrower. Set it once there is a device.
        self.finish_work: Callable[[], bool] = lambda: True
        self._lent_for: str | None = None  # the name of what is being compiled

    def compiling(self, name: str) -> AbstractContextManager[None]:
        """Lend the device for the block, unless work on it cannot be waited for."""
        return self._for_block(name)

    def using_device(self) -> AbstractContextManager[None]:
        """Have the device for the block, even inside `compiling`."""
        return self._for_block(None)

    @contextmanager
    def _for_block(self, lent_for: str | None) -> Iterator[None]:
        before = self._lent_for
        changes_nothing = (lent_for is None) == (before is None)
        if changes_nothing or threading.current_thread() is not threading.main_thread():
            yield
            return
        self._change_to(lent_for)
        try:
            yield
        finally:
            self._change_to(before)

    def _change_to(self, lent_for: str | None) -> None:
        if self._lent_for is not None:
            self._send({"compiled": self._lent_for})
            self._await_judge()
            self._lent_for = None
        if lent_for is not None and self.finish_work():
            self._send({"compiling": lent_for})
            self._lent_for = lent_for
