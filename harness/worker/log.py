"""A worker's output, kept within bounds."""

import os

# A log keeps this much of its start, and as much of its end.
_PART_BYTES = 128 << 10


class Log:
    """Collects a worker's output from a pipe, keeping only its start and its end."""

    def __init__(self, pipe: int) -> None:
        self.pipe = pipe
        self.total_bytes = 0
        self._head = b""
        self._tail = b""
        os.set_blocking(pipe, False)

    def read(self) -> bool:
        """Read any waiting output, and return whether there was some."""
        try:
            data = os.read(self.pipe, 1 << 16)
        except BlockingIOError:
            return False
        self.total_bytes += len(data)
        free_bytes = _PART_BYTES - len(self._head)
        self._head += data[:free_bytes]
        self._tail = (self._tail + data[free_bytes:])[-_PART_BYTES:]
        return bool(data)

    def content(self) -> bytes:
        dropped = self.total_bytes - len(self._head) - len(self._tail)
        return self._head + (f"\n[{dropped:,} bytes left out]\n".encode() if dropped else b"") + self._tail
