"""An upload's time is that of its last byte, and one that never gets there is ended."""

import socket
import threading
import time
from urllib.parse import urlsplit

import httpx
import pytest

from harness.common import clock
from harness.server import connection


def upload_bytes(site, source):
    headers = {"Authorization": f"Bearer {site.tokens['ann']}", "Connection": "close"}
    request = httpx.Request(
        "POST", f"{site.url}/api/entries", files={"file": ("a.py", source)}, headers=headers
    )
    lines = ["POST /api/entries HTTP/1.1", *(f"{name}: {value}" for name, value in request.headers.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + request.read()


def sent(site, content):
    address = urlsplit(site.url)
    client = socket.create_connection((address.hostname, address.port), timeout=60)
    client.sendall(content)
    return client


def status_of(client):
    with client, client.makefile("rb") as answer:
        return answer.readline()[9:12].decode()


def pass_deadline(site):
    time.sleep(0.3)
    site.server.organising.change_rules({"deadline": clock.read(clock.now())})
    time.sleep(0.3)


def test_uploads_that_wait_for_a_database_are_on_time(site):
    site.organise("rules", most_waiting=100)
    with site.server.accounts.database.transaction():  # as `invite` holds it
        clients = [sent(site, upload_bytes(site, f"# passed {number + 1}")) for number in range(100)]
        pass_deadline(site)
    assert [*map(status_of, clients)] == ["202"] * 100


def test_so_is_one_that_the_server_is_too_busy_to_read(site, monkeypatch):
    may_read = threading.Event()
    data_received = connection.Connection.data_received
    monkeypatch.setattr(
        connection.Connection, "data_received", lambda *it: may_read.wait() and data_received(*it)
    )
    client = sent(site, upload_bytes(site, "# passed 1"))
    pass_deadline(site)
    may_read.set()
    assert status_of(client) == "202"


def test_an_upload_that_is_finished_after_the_deadline_is_late(site):
    content = upload_bytes(site, "# passed 1")
    client = sent(site, content[:-10])
    pass_deadline(site)
    client.sendall(content[-10:])
    assert status_of(client) == "400"


@pytest.mark.parametrize(
    ("length", "status"), [(-10, "408"), (30, ""), (0, "")], ids=["body", "headers", "all"]
)
def test_a_request_that_stalls_is_ended(site, monkeypatch, length, status):
    monkeypatch.setattr(connection, "LONGEST_REQUEST_S", 0.2)
    assert status_of(sent(site, upload_bytes(site, "# passed 1")[:length])) == status
    monkeypatch.undo()
    assert site.get("ann", "/api/entries").json() == []
