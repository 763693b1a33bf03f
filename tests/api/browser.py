"""browser.py STORY LINK [ARGUMENT...]: uses the dashboard in headless Chromium.

With SCREENSHOTS=DIR it leaves there a picture of each page that it looks at.
"""

import os
import subprocess
import sys

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

LOOKS = [("light", 1200), ("dark", 1200), ("light", 360)]
HOSTILE = "<img src=x onerror=document.title=1>"

# The least contrast between any text and what is behind it, as WCAG reckons it.
CONTRAST = """
const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
  .map((part) => part <= 0.03928 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
  .reduce((sum, part, i) => sum + part * [0.2126, 0.7152, 0.0722][i], 0.05);
const behind = (node) => {
  const colour = getComputedStyle(node).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
};
return Math.min(...[...document.querySelectorAll("body *:not(title)")]
  .filter((node) => [...node.childNodes].some((child) => child.data?.trim()))
  .map((node) => light(getComputedStyle(node).color) / light(behind(node)))
  .map((ratio) => Math.max(ratio, 1 / ratio)));
"""


class Tab:
    def __init__(self, link):
        options = webdriver.ChromeOptions()
        for option in "headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "hide-scrollbars":
            options.add_argument(f"--{option}")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self.link = link
        self.base = link.split("#")[0]

    def text(self):
        return self.driver.execute_script("return document.body.innerText")

    def shows(self, *parts):
        try:
            WebDriverWait(self.driver, 60, 0.1).until(lambda _: all(part in self.text() for part in parts))
        finally:
            print(self.text())

    def visit(self, fragment, *parts):
        self.driver.get(f"{self.base}#{fragment}")
        self.shows(*parts)

    def sign_in(self):
        self.driver.get(self.link)
        self.shows("Traffic")
        assert "sign-in" not in self.driver.current_url

    def focused(self):
        return self.driver.switch_to.active_element

    def press(self, text):
        """Reaches the link or button with the tab key alone."""
        for _ in range(60):
            webdriver.ActionChains(self.driver).send_keys(Keys.TAB).perform()
            if self.focused().text == text:
                return self.focused().send_keys(Keys.ENTER)
        raise AssertionError(f"the keyboard does not reach {text}")

    def look(self, name):
        command = self.driver.execute_cdp_cmd
        for scheme, width in LOOKS:
            command("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
            metrics = {"width": width, "height": 760, "deviceScaleFactor": 1, "mobile": False}
            command("Emulation.setDeviceMetricsOverride", metrics)
            assert self.driver.execute_script("return document.documentElement.scrollWidth") <= width, name
            assert self.driver.execute_script(CONTRAST) >= 4.5, (name, scheme)
            if "SCREENSHOTS" in os.environ:
                height = self.driver.execute_script("return document.body.scrollHeight")
                command("Emulation.setDeviceMetricsOverride", metrics | {"height": min(height, 1500)})
                self.driver.save_screenshot(f"{os.environ['SCREENSHOTS']}/{name}-{scheme}-{width}.png")
        command("Emulation.clearDeviceMetricsOverride", {})
        assert not self.driver.find_elements(By.CSS_SELECTOR, "main img, main script")
        assert not any(word in self.text() for word in ("undefined", "NaN", "null", "[object")), name
        loaded = self.driver.execute_script("return performance.getEntriesByType('resource').map((entry) => entry.name)")
        assert loaded and all(url.startswith(self.base) for url in loaded), loaded
        assert self.driver.get_log("browser") == []


def administrator(tab):
    tab.sign_in()
    tab.shows("File system", "Archived 3.0 MiB")
    tab.look("overview")
    tab.press("Space")
    tab.shows("By state", "By age", "By user", "new\\x0aline", "bad\\xff/", "\\u{202e}gpj.exe")
    tab.look("space")
    tab.press(f"{HOSTILE}/")
    tab.shows("inside")
    assert tab.driver.title == "Space · millrace"
    tab.driver.back()
    tab.shows("bad\\xff/")
    tab.press("bad\\xff/")
    tab.shows("a&b=c#d?e%2F+/")
    tab.press("a&b=c#d?e%2F+/")
    tab.shows("deepest")
    tab.press("Policies")
    tab.shows("cleanup", "At its limit")
    tab.look("policies")
    tab.press("Dry run")
    tab.shows("Nothing has been changed", f"{HOSTILE}/inside")
    tab.look("dry-run")

    tab.press("Queue")
    tab.shows("None is open")
    subprocess.run(["millrace", "archive", "--no-wait", "fs/late"], check=True)
    tab.shows("1 to go")
    assert tab.focused().text == "Queue"
    tab.look("queue")
    tab.press("Sign out")
    tab.shows("you are not signed in")
    tab.driver.get(tab.link)
    tab.shows("this link has been used")


def user(tab):
    tab.sign_in()
    assert "Policies" not in tab.text()
    tab.visit("space", "mine/")
    assert "onerror" not in tab.text()
    tab.visit("policies", "only root and SlurmUser")


def outage(tab):
    tab.sign_in()
    subprocess.run(["kill", os.environ["MANAGER"]], check=True)
    tab.shows("This page is not up to date", "Traffic")


def cluster(tab, job):
    tab.sign_in()
    tab.shows("Node caches")
    tab.look("cluster-overview")
    tab.press("Jobs")
    tab.shows(f"{job} ", "stage-in")
    tab.look("jobs")
    tab.driver.find_element(By.NAME, "job").send_keys(job, Keys.ENTER)
    tab.shows("Timeline", "Cache hits", "Idle during I/O (estimate)", "GPUs on n1")
    tab.look("job")
    tab.visit("jobs?rank=1", "Waiting for staging", HOSTILE)
    tab.look("ranking")
    tab.press("Nodes")
    tab.shows("Stand-in GPU", "No GPUs")
    tab.look("nodes")


if __name__ == "__main__":
    opened = Tab(sys.argv[2])
    try:
        {story.__name__: story for story in (administrator, user, outage, cluster)}[sys.argv[1]](opened, *sys.argv[3:])
    finally:
        opened.driver.quit()
