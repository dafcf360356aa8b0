"""Listening for requests, in a thread beside the one that judges."""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from harness.common.errors import UsageError
from harness.server.app import make_app
from harness.server.connection import Connection
from harness.server.site import Site
from harness.server.templating import compile_templates

_GRACE_S = 2
# A request takes Python's lock many times, and by default waits 5 ms for it each time that a board is ranked.
_SWITCH_INTERVAL_S = 0.0005


@contextmanager
def serving(site: Site, address: str, port: int, url: str | None = None) -> Iterator[str]:
    """Answer requests for the block, and give the address that people use. Port 0 takes a free one."""
    compile_templates()
    listener = _listen(address, port)
    url = url or f"http://{_name_in_url(address)}:{listener.getsockname()[1]}"
    site.accounts.database.set("url", url)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    # There is no log of requests, so a token that is pasted into an address reaches none.
    options = {"access_log": False, "log_level": "error", "timeout_graceful_shutdown": _GRACE_S, "ws": "none"}
    server = uvicorn.Server(uvicorn.Config(make_app(site, url), http=Connection, **options))  # type: ignore[arg-type]
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if _is_ipv6(address) else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        cause = "it is not this machine's"
        if error.errno and error.errno > 0:  # a name that cannot be looked up gives a negative one
            cause = os.strerror(error.errno)
        raise UsageError(
            f"cannot listen on {address}, port {port}: {cause}; change --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _name_in_url(address: str) -> str:
    if address in ("0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{address}]" if _is_ipv6(address) else address


def _is_ipv6(address: str) -> bool:
    return ":" in address
