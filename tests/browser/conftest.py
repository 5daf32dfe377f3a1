import os

import pytest
from playwright.sync_api import expect

from tests.browser.app import TIMEOUT_MS, find_chromium, open_context, run_app, run_browser
from thyroboard.cases.repository import mark_examples_installed
from thyroboard.paths import use_home

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        stop = pytest.fail if os.environ.get("THYROBOARD_REQUIRE_BROWSER") else pytest.skip
        stop("Found no Chromium on PATH or in $CHROMIUM, so the browser tests did not run.")
    with run_browser() as browser:
        yield browser


@pytest.fixture(scope="package")
def server_home(tmp_path_factory):
    with use_home(home := tmp_path_factory.mktemp("server")):
        mark_examples_installed()  # generating them would compete with the tests for the CPU
    return home


@pytest.fixture(scope="package")
def address(browser, server_home):
    with run_app(server_home) as address:
        yield address


@pytest.fixture
def visit(browser, address, server_home, request):
    """Open a page as a new user. The test fails on any script error or request to another host."""
    contexts, faults, failed_count = [], [], request.session.testsfailed

    def open_page(path="", headers=None, **options):
        context = open_context(browser, extra_http_headers=headers, **options)
        contexts.append(context)
        own = (address, "data:", "blob:")
        context.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        page = context.new_page()
        page.goto(f"{address}/{path}")
        return page

    yield open_page
    for context in contexts:
        if request.session.testsfailed > failed_count:  # pytest adds this output to its report
            for page in context.pages:
                print(page.url, page.locator("body").aria_snapshot(), sep="\n")
        context.close()
    assert faults == []
    assert "Traceback" not in (server_home / "server.log").read_text()
