"""The real Chromium on PATH, driven by Playwright."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

LAB_CONFIG = {
    "LabApp": {
        "expose_app_in_browser": True,
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    },
    "LanguageServerManager": {"autodetect": False},
}
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextlib.contextmanager
def new_page():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not on PATH. Run: make system"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        with contextlib.closing(browser):
            context = browser.new_context(viewport={"width": 1200, "height": 900})
            context.set_default_timeout(120_000)
            yield context.new_page()
