"""Starting the app and driving it, for tests and benchmarks."""

import base64
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
SCREEN = {"width": 1366, "height": 768}
TIMEOUT_MS = 180_000  # in a fresh checkout, the first page waits for numba to compile
# Streamlit inserts a component's HTML, and then imports its script from a blob URL. Until that
# import resolves, the component is empty and handles no events.
_COUNT_PENDING_SCRIPTS = """{
  window.pendingScriptCount = 0;
  const createObjectURL = URL.createObjectURL;
  URL.createObjectURL = (blob) => {
    const url = createObjectURL(blob);
    if (blob.type === "text/javascript") {
      window.pendingScriptCount += 1;
      import(url).finally(() => (window.pendingScriptCount -= 1));
    }
    return url;
  };
}"""
# The script state stays "notRunning" after a click, until the server answers. The wait for that
# answer expires, because the server ignores a request to rerun a fragment that is gone.
_TRACK_UNANSWERED_REQUESTS = """{
  window.answerDeadlineMs = 0;
  window.WebSocket = class extends WebSocket {
    constructor(...parameters) {
      super(...parameters);
      this.addEventListener("message", () => (window.answerDeadlineMs = 0));
    }
    send(message) {
      window.answerDeadlineMs = performance.now() + 20_000;
      super.send(message);
    }
  };
  window.pendingUploadCount = 0;
  window.XMLHttpRequest = class extends XMLHttpRequest {
    send(body) {
      window.pendingUploadCount += 1;
      this.addEventListener("loadend", () => (window.pendingUploadCount -= 1));
      super.send(body);
    }
  };
}"""
_IS_IDLE = """() => document.querySelector("[data-test-script-state=notRunning]") !== null
  && !document.querySelector("[data-testid^=stSkeleton]") && !window.pendingScriptCount
  && !window.pendingUploadCount && !(performance.now() < window.answerDeadlineMs)"""


def find_chromium():
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)


@contextmanager
def run_app(home):
    """Yield the address of a fresh server, started outside the checkout."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = os.environ | {"THYROBOARD_HOME": str(home), "STREAMLIT_SERVER_HEADLESS": "true"}
    command = [sys.executable, "-m", "thyroboard", "--port", str(port)]
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log)
    try:
        for _ in range(1200):
            with socket.socket() as probe:
                if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield f"http://localhost:{port}"
    finally:
        server.kill()
        server.wait()


@contextmanager
def run_browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=["--disable-gpu"])


def open_context(browser, **options):
    """Return a browser context in which `wait_until_idle` sees pending scripts and requests."""
    context = browser.new_context(viewport=SCREEN, **options)
    context.set_default_timeout(TIMEOUT_MS)
    context.add_init_script(_COUNT_PENDING_SCRIPTS)
    context.add_init_script(_TRACK_UNANSWERED_REQUESTS)
    return context


def wait_until_idle(page):
    """Wait until three polls in a row find the script run ended and every widget loaded."""
    deadline_s, idle_count = time.monotonic() + TIMEOUT_MS / 1000, 0
    while idle_count < 3:
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"The page is still busy after {TIMEOUT_MS} ms.")
        page.wait_for_timeout(80)
        idle_count = idle_count + 1 if page.evaluate(_IS_IDLE) else 0


def click_when_idle(locator):
    wait_until_idle(locator.page)
    locator.click()


def fill_when_idle(locator, text):
    wait_until_idle(locator.page)
    locator.fill(text)


def reload_when_idle(page):
    wait_until_idle(page)
    page.reload()


def upload_files(page, files, within=None):
    wait_until_idle(page)
    payloads = [
        {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        for name, content in files.items()
    ]
    (within or page).locator("input[type=file]").first.set_input_files(payloads)


def click_role(page, name, role="button"):
    click_when_idle(page.get_by_role(role, name=name).first)


def choose_option(page, label, option):
    wait_until_idle(page)
    box = page.get_by_role("combobox", name=label)
    if not box.evaluate("(box) => box.getBoundingClientRect().bottom < innerHeight"):
        box.scroll_into_view_if_needed()
        wait_until_idle(page)  # scrolling closes an open list
    box.click()
    page.get_by_role("option", name=option).click()


def to_screen_point(page, shape, x, y):
    """Where the viewer shows a point, while the whole picture is in view."""
    box = page.locator(".tb-overlay").bounding_box()
    zoom = min(box["width"] / shape[1], box["height"] / shape[0])
    return (
        box["x"] + box["width"] / 2 + (x - shape[1] / 2) * zoom,
        box["y"] + box["height"] / 2 + (y - shape[0] / 2) * zoom,
    )


def download_link(page, label):
    click_role(page, "Download")
    with page.expect_download() as file:
        page.get_by_role("link", name=label).click()
    page.keyboard.press("Escape")
    return Path(file.value.path())


def paste_image(page, content):
    wait_until_idle(page)
    page.evaluate(
        """(content) => {
          const clipboardData = new DataTransfer();
          const bytes = Uint8Array.from(atob(content), (c) => c.charCodeAt(0));
          clipboardData.items.add(new File([bytes], 'image.png'));
          document.dispatchEvent(new ClipboardEvent('paste', { clipboardData }));
        }""",
        base64.b64encode(content).decode(),
    )
