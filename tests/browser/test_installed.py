"""Every page works from an installed copy, outside the checkout."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.browser.app import click_when_idle, open_context, run_app
from thyroboard.paths import APP_DIRECTORY

# Each page's button for an example, and a selector of what then shows the result.
EXAMPLES = {
    "ultrasound": ("Dark, lobulated nodule", ".st-key-malignancy"),
    "radiology": ("Open an example", "text=How radiologists would score"),
    "report": ("Papillary features", ".st-key-category"),
    "cytology": ("Many grooves", ".st-key-result"),
    "histology": ("Papillary-type nuclei", ".st-key-result"),
    "second_opinion": (None, "text=PTC-like nuclei"),  # for Histology's example
    "slide": ("Open an example", "text=From all"),
    "resection": ("Synoptic report", ".st-key-result"),
    "agreement": ("Try a generated panel", "text=Fleiss' kappa"),
    "models": (None, "text=Held out"),
    "": ("Present", ".tb-presenter"),  # the Case page
    "meeting": ("Start", ".tb-presenter"),
    "laboratory": (None, "text=These are generated cases"),
    "train": ("Try it on a generated cohort", "text=Held-out accuracy"),
}


@pytest.mark.figures
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_each_page_assesses_an_example(origin, browser, tmp_path, monkeypatch):
    requirement = f"git+{APP_DIRECTORY.as_uri()}"
    if origin == "wheel":
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
        subprocess.run(build, cwd=APP_DIRECTORY, check=True, capture_output=True)
        (requirement,) = tmp_path.glob("*.whl")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    install = [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path / "site"]
    subprocess.run([*install, requirement], check=True, capture_output=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (home := tmp_path / "home").mkdir()
    with run_app(home) as address, open_context(browser) as context:
        page = context.new_page()
        for name, (button, result) in EXAMPLES.items():
            page.goto(f"{address}/{name}")
            if button:
                click_when_idle(page.get_by_role("button", name=button).first)
            expect(page.locator(result).first).to_be_visible()
    # numba caches its compiled functions beside their source, which shows which copy ran.
    assert list((tmp_path / "site").rglob("*.nbi"))
    assert "Traceback" not in (home / "server.log").read_text()
