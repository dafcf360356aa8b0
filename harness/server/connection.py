"""One client's connection: when its bytes really came, and an end to a request that stalls."""

import asyncio
import socket
import struct
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from harness.common import clock

# For a whole request, from its first byte to its last. An upload has at most 1 MB.
LONGEST_REQUEST_S = 60
# `tcpi_last_data_recv` in Linux's `struct tcp_info`: the milliseconds since data last arrived.
_LAST_DATA = struct.Struct("52xI")


class Connection(H11Protocol):
    """uvicorn's protocol. Each request finds it in its scope's state, as `connection`."""

    def __init__(self, *, app_state: dict[str, Any], **others: Any) -> None:
        super().__init__(app_state=app_state | {"connection": self}, **others)
        self.received_at = clock.now()  # when the last bytes that were read reached this machine
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, error: Exception | None) -> None:
        self.request_began()
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self.received_at = clock.from_us(clock.to_us(clock.read(clock.now())) - 1000 * self._unread_for_ms())
        self._start_timer()
        super().data_received(data)

    def request_began(self) -> None:
        """Note that a request's headers have come, so that they no longer have a time limit."""
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _start_timer(self) -> None:
        is_between_requests = self.cycle is None or self.cycle.response_complete
        if is_between_requests and self._timer is None:
            self._timer = self.loop.call_later(LONGEST_REQUEST_S, self.transport.close)

    def _unread_for_ms(self) -> int:
        """How long the last bytes waited for us. On a busy host that can be seconds, past a deadline."""
        with suppress(OSError, AttributeError, struct.error):
            own = self.transport.get_extra_info("socket")
            (waited_ms,) = _LAST_DATA.unpack(
                own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA.size)
            )
            # The kernel counts in ticks of up to 10 ms, which must not put an upload before an earlier one.
            return max(0, int(waited_ms) - 10)
        return 0
