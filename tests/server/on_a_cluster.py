"""Serves the problem `qr` of this folder with the flags given, and submits each `entry*.py`."""

import sys
from pathlib import Path

from benchmarks.served import Uploader
from tests.server.site import followed, real_server
from tests.support import in_folder, json_lines

if __name__ == "__main__":
    [invited] = json_lines(in_folder(Path.cwd(), "invite", "ann", "--json"))
    with real_server(Path.cwd(), *sys.argv[1:]) as (_, url):
        client, slow = Uploader(url, invited["token"]), Path("slow.py").read_bytes()
        files = sorted(Path().glob("entry*.py"))
        sent = [client.submit(it.name, it.read_bytes().replace(b"import slow\n", slow)) for it in files]
        for entry in sent:
            followed(client, entry)
