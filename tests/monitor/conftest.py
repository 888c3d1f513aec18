import shutil
from contextlib import contextmanager

import pytest

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=list(QUIET))


@pytest.fixture
def visit(browser):
    """Opens a page offline, and fails if it logs an error, asks for anything, or shows a broken image."""

    @contextmanager
    def visiting(path):
        page, faults = browser.new_page(offline=True), []
        page.on(
            "console", lambda message: message.type in ("error", "warning") and faults.append(message.text)
        )
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        local = ("data:", path.parent.as_uri())
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        page.goto(path.as_uri())
        yield page
        page.wait_for_load_state()
        assert (
            page.evaluate("Promise.all([...document.images].map(image => image.hidden || image.decode()))")
            is not None
        )
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
        assert faults == []

    return visiting
