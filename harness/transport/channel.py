"""Size-limited JSON messages over a socket pair. Nothing here can make the reader run code."""

import array
import json
import os
import socket
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]

# Enough for a result of a thousand tensors, and under Linux's default socket buffer.
MESSAGE_LIMIT_BYTES = 128 * 1024
_DESCRIPTOR_LIMIT = 8


class BadMessage(Exception):
    """The peer sent a message that is too large, or is not a JSON object."""


class Channel:
    """One end of a socket pair that carries JSON messages and file descriptors."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)

    @staticmethod
    def pair() -> tuple["Channel", "Channel"]:
        # Packets keep their boundaries, so a peer cannot stall the reader with half a message.
        near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        return Channel(near.detach()), Channel(far.detach())

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        """Send a message without blocking. Raise OSError if the peer has stopped reading, or has gone."""
        data = json.dumps(message).encode()
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        )
        self._socket.sendmsg([data], rights, socket.MSG_DONTWAIT)

    def receive(self) -> Message | None:
        """The next message, or None once the peer has gone. Any descriptors are dropped."""
        try:
            return _parse(self._socket.recv(MESSAGE_LIMIT_BYTES + 1))
        except ConnectionResetError:
            return None

    def receive_with_descriptors(self) -> tuple[Message | None, list[int]]:
        try:
            data, descriptors, _, _ = socket.recv_fds(
                self._socket, MESSAGE_LIMIT_BYTES + 1, _DESCRIPTOR_LIMIT
            )
        except ConnectionResetError:
            return None, []
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return _parse(data), descriptors

    def close(self) -> None:
        self._socket.close()


def _parse(data: bytes) -> Message | None:
    if not data:
        return None
    if len(data) > MESSAGE_LIMIT_BYTES:
        raise BadMessage(f"a message of over {MESSAGE_LIMIT_BYTES} bytes")
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        raise BadMessage("a message that is not JSON") from None
    if not isinstance(message, dict):
        raise BadMessage("a message that is not a JSON object")
    return message
