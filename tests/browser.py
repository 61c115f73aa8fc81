"""Headless Chromium, driven as a reader would drive it."""

import os
from contextlib import suppress

from harness import eventually, program
from selenium import webdriver
from selenium.common.exceptions import ElementClickInterceptedException
from selenium.webdriver.common.by import By

_OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
_SECONDS = 60


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        for flag in ("--headless", "--disable-gpu", "--no-proxy-server", *_OFFLINE.split(), *as_root):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
        self.emulate()

    def emulate(self, width=1280, height=900, scheme="light"):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)

    def open(self, url):
        self.driver.get(url)

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def until(self, look):
        return eventually(look, _SECONDS)

    def texts(self, selector):
        """Read in one step, since the page may redraw between two."""
        return self.script("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector)

    def shows(self, text, selector="body"):
        return self.until(lambda: any(text in each for each in self.texts(selector)))

    def find(self, selector):
        return self.until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector))[0]

    def click(self, label):
        """Something may cover it for a moment, while the page scrolls."""

        def clicked():
            with suppress(ElementClickInterceptedException):
                for found in self.driver.find_elements(By.XPATH, f"//*[self::a or self::button][.='{label}']"):
                    return found.click() or True

        self.until(clicked)

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def settle(self):
        """Wait until every card has loaded and every chart is drawn."""
        self.until(lambda: self.texts("h1") and not self.texts("[aria-busy=true], .chart:not(.js-plotly-plot)"))

    def complaints(self):
        """The console's errors since the last call, refusals by the content security policy among them."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
