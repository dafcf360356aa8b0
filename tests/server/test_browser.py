"""The README's competition, from nothing to the export, in a browser and with the real judge."""

import csv
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support import ROOT, entry, wait_for

exceptions = pytest.importorskip("selenium.common.exceptions")


class Visitor:
    def __init__(self, browser, width):
        self.browser, self.driver, self.width = browser, browser.driver, width

    def sign_in(self, link, name):
        self.driver.get(link)
        self.sees(".bar", name)

    def sees(self, selector, text):
        def is_there():
            with suppress(exceptions.WebDriverException):  # a page may be loading
                return text in " ".join(self.browser.each(selector))

        wait_for(is_there)
        assert self.browser.value("document.documentElement.scrollWidth") <= self.width

    def click(self, text):
        def clicked():
            with suppress(exceptions.NoSuchElementException, exceptions.StaleElementReferenceException):
                self.driver.find_element(
                    "xpath", f"//*[self::a or self::button][contains(., '{text}')]"
                ).click()
                return True

        wait_for(clicked)

    def type(self, name, text):
        wait_for(lambda: self.driver.find_elements("name", name))[0].send_keys(str(text))


@pytest.mark.alone
@pytest.mark.parametrize("width", [1280, 375], ids=["desktop", "phone"])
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
    browser.resize(width)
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
            you.click("Submit")
            you.sees("#outcome .badge", "wrong")
            you.sees("pre.map", "█")
            you.sees("pre", "<i>hi")

            you.sign_in(ann[1], "Ann")
            you.click("nvfp4_gemv")
            you.type("file", starter)
            you.click("Submit")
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
            you.type("title", " Cup")
            you.click("Save")
            you.sees(".brand", "Cup")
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
