"""Someone at a real browser."""

from contextlib import suppress

import pytest

from tests.support import wait_for

exceptions = pytest.importorskip("selenium.common.exceptions")
selenium = pytest.importorskip("selenium.webdriver")
TAB = "\ue004"
ENTER = "\ue007"


class Visitor:
    def __init__(self, browser, width=1280):
        self.browser = browser
        self.driver = browser.driver
        self.width = width
        browser.resize(width)

    def sign_in(self, link, name):
        self.driver.get(link)
        self.sees(".bar", name)

    def opens(self, site, who, path):
        """Open a page as one of a test site's people, or as a stranger."""
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        if who:
            cookie = {"name": "kernelrank", "value": site.tokens[who], "url": site.url}
            self.driver.execute_cdp_cmd("Network.setCookie", cookie)
        self.driver.get("about:blank")
        self.driver.get(site.url + path)

    def texts(self, selector):
        with suppress(exceptions.WebDriverException):  # a page may be loading
            return [" ".join(text.split()) for text in self.browser.each(selector)]
        return []

    def sees(self, selector, text):
        try:
            wait_for(lambda: any(text in found for found in self.texts(selector)), 60)
        except AssertionError:
            pytest.fail(f"{text!r} is not in {selector}: {self.texts(selector) or self.texts('main')}")
        assert self.browser.value("document.documentElement.scrollWidth") <= self.width

    def click(self, text, inside="body"):
        def clicked():
            with suppress(exceptions.NoSuchElementException, exceptions.StaleElementReferenceException):
                self.find(inside).find_element(
                    "xpath", f".//*[self::a or self::button][contains(., '{text}')]"
                ).click()
                return True

        wait_for(clicked, 60)

    def find(self, selector):
        return wait_for(lambda: self.driver.find_elements("css selector", selector), 60)[0]

    def type(self, name, text, inside="body"):
        self.find(f"{inside} [name={name}]").send_keys(str(text))

    def fill(self, inside, **values):
        for name, value in values.items():
            self.driver.execute_script(
                "arguments[0].value = arguments[1]", self.find(f"{inside} [name={name}]"), value
            )

    def tabs_to(self, text):
        """Press Tab until the focus is on something with this text or name, which must then be outlined."""
        for _ in range(80):
            selenium.ActionChains(self.driver).send_keys(TAB).perform()
            focused = self.driver.switch_to.active_element
            if text in (focused.text, focused.get_attribute("name")):
                assert focused.value_of_css_property("outline-style") != "none"
                return focused
        pytest.fail(f"the keyboard never reaches {text!r}")
