import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Playwright drives a stock Firefox by WebDriver BiDi, which it calls "moz-firefox".
BROWSERS = {
    "chromium": (["chromium"], {"args": ["--disable-gpu", "--disable-quic"]}),
    "firefox": (["firefox-esr", "firefox"], {"channel": "moz-firefox"}),
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser(downloads):
    name = os.environ.get("TEST_BROWSER", "chromium")
    programs, options = BROWSERS[name]
    path = next(filter(None, map(shutil.which, programs)), None)
    if path is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"The pages' tests need {name} on PATH.")
    with sync_playwright() as playwright:
        yield getattr(playwright, name).launch(executable_path=path, downloads_path=downloads, **options)
