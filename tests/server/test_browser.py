"""The README's competition, from nothing to the export, in a browser and with the real judge."""

import csv
import re
import subprocess
import sys

import pytest

from tests.server.visitor import Visitor
from tests.support import ROOT, entry, wait_for


@pytest.mark.alone
@pytest.mark.parametrize("width", [pytest.param(1280, marks=pytest.mark.slow), 375], ids=["desktop", "phone"])
@pytest.mark.slow
def test_from_nothing_to_the_export(browser, tmp_path, width):
    readme = re.findall(r"^make (?:serve|invite)[^#\n]*", (ROOT / "README.md").read_text(), re.MULTILINE)
    ours = f"PYTHON={sys.executable} RESULTS={tmp_path} PORT=0 DEVICE=cpu PARTIAL_SANDBOX=1"
    serve, *invites = [
        f"exec {line.replace('class.csv', f'{tmp_path}/class.csv')} -s {ours}" for line in readme
    ]
    (tmp_path / "class.csv").write_text("Name,Email\nAnn,ann@example.org\nBob,\nCy,\n")
    (tmp_path / "edge.py").write_text(
        entry("print('<i>hi'); out = ref_kernel(data); out[0] += 99; return out")
    )
    browser.driver.execute_cdp_cmd(
        "Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    options, you = {"cwd": ROOT, "shell": True, "text": True}, Visitor(browser, width)
    with subprocess.Popen(serve, stdout=subprocess.PIPE, **options) as server:
        try:
            assert "Serving at http://127.0.0.1:" in server.stdout.readline()
            said = "".join(subprocess.check_output(invite, **options) for invite in invites)
            (organiser, organisers_link), ann, bob, _ = re.findall(r"(.+): (http.+)", said)

            you.sign_in(bob[1], "Bob")
            assert "#" not in browser.driver.current_url
            you.click("nvfp4_gemv")
            you.click("pytorch")
            wait_for((starter := tmp_path / "nvfp4_gemv_pytorch.py").exists)
            you.type("file", tmp_path / "edge.py")
            you.click("Submit", "#submit")
            you.sees("#outcome .badge", "wrong")
            you.sees("pre.map", "█")
            you.sees("pre", "<i>hi")

            you.sign_in(ann[1], "Ann")
            you.click("nvfp4_gemv")
            you.type("file", starter)
            you.sees("#tensors", "float4_e2m1fn_x2")
            you.click("Submit", "#submit")
            you.sees("#outcome", "")
            you.click("nvfp4_gemv")
            you.sees("#board", "You are at rank 1 of 1")  # with no reloading
            you.sees("#plots", "Best score over time")
            you.type("q", "nobody")
            you.sees("#board", "0 rows found")
            you.click("My submissions")
            you.sees("#progress", "My progress")

            you.sign_in(organisers_link, organiser)
            you.click("Organise")
            you.click("Rules")
            you.type("title", " Cup")
            you.click("Save")
            you.sees(".brand", "Cup")
            you.click("Now")
            you.click("Finalise")
            you.sees("#finals", "finished")
            you.click("Export")
            wait_for((export := tmp_path / "standings.csv").exists)
            assert browser.complaints() == []
        finally:
            browser.driver.get("about:blank")
            server.terminate()
    rows = {row["name"]: row for row in csv.DictReader(export.read_text("utf-8-sig").splitlines())}
    statuses = {"Ann": "ranked", "Bob": "not ranked", "Cy": "never submitted", organiser: "organiser"}
    assert {name: row["status"] for name, row in rows.items()} == statuses
    assert (tmp_path / "results" / "runs.jsonl").read_text().count("\n") == 2 + 3
