"""A real browser for tests, which can reach nothing but loopback."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager

import pytest

from harness.views.page.destination import write_page
from harness.views.page.render import render_page


class Browser:
    def __init__(self, driver, folder):
        self.driver = driver
        self.file = folder / "page.html"

    def open(self, boards, title="Leaderboard", width=1280, scheme="light", scripts=True):
        write_page(
            self.file, render_page(boards, title, {b.task: f"{b.task[:99]}\n\n{b.task}" for b in boards})
        )
        self.resize(width, scheme, scripts)
        self.driver.get(self.file.as_uri())

    def resize(self, width, scheme="light", scripts=True, height=800):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        self.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.complaints()

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def each(self, selector, expression="e.textContent"):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def button(self, label):
        return self.driver.find_element("xpath", f"//th/button[text()='{label}']")

    def shown_names(self):
        return list(filter(None, self.each("tbody th", "e.checkVisibility() && e.textContent")))

    def complaints(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]


@contextmanager
def open_browser(folder):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", "--no-first-run", f"--user-data-dir={profile}"]
        flags += [
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *(f"--disable-{name}" for name in quiet),
        ]
        for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        # With the driver named, selenium does not look for one to download.
        with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
            yield Browser(driver, folder)
