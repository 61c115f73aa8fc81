import shutil

import pytest
from browser import Browser
from harness import Server


@pytest.fixture(scope="module")
def shop(_trained_once, tmp_path_factory):
    """A server on the demo's trained shop, which the tests of a module share."""
    with Server(shutil.copytree(_trained_once, tmp_path_factory.mktemp("shop") / "store")) as running:
        yield running


@pytest.fixture(scope="module")
def _browser():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def page(_browser):
    yield _browser
    _browser.script("if (location.protocol === 'http:') localStorage.clear(), sessionStorage.clear()")
    _browser.open("about:blank")
    _browser.emulate()
    _browser.complaints()
