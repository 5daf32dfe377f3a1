"""Time each key press of a presented meeting, until its screen and image are painted."""

import statistics
import time

import psutil
from playwright.sync_api import Page

from benchmarks.timing import use_empty_home
from tests.browser.app import run_app, run_browser
from tests.browser.presenting import wait_until_drawn
from tests.meetings.board import create_board

_DWELL_MS = 1000  # on each screen; a presenter takes longer
_TIME_NEXT_SCREEN = """async () => {
  const { dataset } = document.querySelector('.tb-presenter'), previous = dataset.drawn;
  const start = performance.now();
  window.dispatchEvent(new KeyboardEvent('keydown', { key: 'PageDown' }));
  while (!dataset.drawn || dataset.drawn === previous) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""


def measure_children_cpu_s() -> float:
    """Return the CPU time so far of the browser and the server."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def print_step_times(page: Page) -> None:
    steps: dict[str, list[tuple[float, float]]] = {"text": [], "image": []}
    while page.locator("[data-command=next]").is_enabled():
        page.wait_for_timeout(_DWELL_MS)
        start_cpu_s = measure_children_cpu_s()
        wall_s = page.evaluate(_TIME_NEXT_SCREEN)
        cpu_s = measure_children_cpu_s() - start_cpu_s
        steps["image" if page.locator(".has-image").count() else "text"].append((wall_s, cpu_s))
    for kind, own in steps.items():
        wall_times_s, cpu_times_s = zip(*own, strict=True)
        print(
            f"{len(own)} {kind} screens: median {statistics.median(wall_times_s):.3f} s, "
            f"slowest {max(wall_times_s):.3f} s; CPU: median "
            f"{statistics.median(cpu_times_s):.2f} s, most {max(cpu_times_s):.2f} s"
        )


if __name__ == "__main__":
    with use_empty_home() as home:
        meeting = create_board(home, (1600, 1200))
        with run_app(home) as address, run_browser() as browser:
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(f"{address}/meeting?meeting={meeting.id}")
            start_button = page.get_by_role("button", name="Start")
            page.get_by_text("Open actions").wait_for(timeout=120_000)
            start_s = time.perf_counter()
            start_button.click()
            wait_until_drawn(page)
            print(f"Start, until the first screen: {time.perf_counter() - start_s:.2f} s")
            print_step_times(page)
            print(f"Load average: {psutil.getloadavg()[0]:.1f}, on {psutil.cpu_count()} cores")
