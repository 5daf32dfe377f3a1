"""Starting, clicking, five users at once, and memory over 200 analyses."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.interfaces import time_command
from benchmarks.slides import load_real_fields
from benchmarks.timing import use_empty_home
from tests.browser import app
from thyroboard.io.images import encode_png
from thyroboard.synthetic.histology import EXAMPLES

_CLICK_TO_IDLE = """(selector) => new Promise((resolve, reject) => {
  const start = performance.now();
  const app = document.querySelector("[data-test-script-state]");
  const check = () =>
    app.dataset.testScriptState === "notRunning" && resolve((performance.now() - start) / 1000);
  new MutationObserver(check).observe(app, { attributeFilter: ["data-test-script-state"] });
  setTimeout(() => reject(new Error("the click started no rerun")), 10000);
  document.querySelector(selector).click();
})"""
_CLICKS = {
    "overrule a criterion": ".st-key-result [aria-checked=false]",
    "change tab": "[role=tab][aria-selected=false]",
}


def time_first_page(browser: Any, home: Path) -> float:
    with browser.new_page() as page:
        start = time.perf_counter()
        with app.run_app(home) as address:
            page.goto(address)
            page.get_by_role("button", name="New case").wait_for()
            return time.perf_counter() - start


def open_page(browser: Any, address: str) -> Any:
    (page := browser.new_context(viewport=app.SCREEN).new_page()).goto(f"{address}/histology")
    page.get_by_role("button", name="Papillary-type nuclei").wait_for(timeout=120_000)
    app.wait_until_idle(page)
    return page


def time_five_users(browser: Any, address: str) -> Any:
    """Each must get the answer to their own picture. Returns one's page."""
    pages, kinds = [open_page(browser, address) for _ in range(5)], ["bland", "papillary"] * 3
    images = [
        encode_png(np.array(EXAMPLES[kind].build_source().rgb[number:]), 0.25)
        for number, kind in enumerate(kinds)
    ]
    start = time.perf_counter()
    for number, page in enumerate(pages):
        app.upload_files(page, {f"user {number}.png": images[number]})
    for number, page in enumerate(pages):
        answer = page.locator(".st-key-result h2").inner_text(timeout=120_000)
        assert answer == {"bland": "Not PTC-like", "papillary": "PTC-like nuclei"}[kinds[number]]
        assert f"user {number}.png" in page.get_by_role("combobox", name="Image").input_value()
    print(f"Five users at once: all have their own answers in {time.perf_counter() - start:.1f} s")
    for page in pages[1:]:
        page.context.close()
    return pages[0]


def time_clicks(page: Any) -> None:
    for name, selector in _CLICKS.items():
        times_s = []
        for _ in range(7):
            app.wait_until_idle(page)
            page.wait_for_timeout(300)
            times_s.append(page.evaluate(_CLICK_TO_IDLE, selector))
        print(f"A click, to {name}: {statistics.median(times_s):.2f} s")


def measure_memory(page: Any, address: str) -> None:
    port, fields = address.rsplit(":", 1)[1], load_real_fields()
    server = next(p for p in psutil.Process().children(True) if port in " ".join(p.cmdline()))
    for number in range(1, 201):
        page.get_by_role("button", name="New patient").click()
        page.get_by_role("button", name="Discard").click()
        page.get_by_role("button", name="Papillary-type nuclei").wait_for()
        rgb = fields[number % len(fields)][number : number + 500, :600]
        app.upload_files(page, {"field.png": encode_png(np.array(rgb), 0.25)})
        page.locator(".st-key-result").wait_for()
        if number % 25 == 0:
            print(f"After {number} analyses: {server.memory_info().rss / 1e6:.0f} MB", flush=True)


def main() -> None:
    with use_empty_home() as home, app.run_browser() as browser:
        print(f"--help: {statistics.median(time_command('--help')[0] for _ in range(5)):.2f} s")
        time_command("examples", "install")  # as at any start but the very first
        times_s = [time_first_page(browser, home) for _ in range(5)]
        print(f"First page: {statistics.median(times_s):.1f} s after the start", flush=True)
        with app.run_app(home) as address:
            time_clicks(page := time_five_users(browser, address))
            measure_memory(page, address)


if __name__ == "__main__":
    main()
