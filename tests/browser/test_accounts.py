"""Another OS account on the same computer."""

import os
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.app import open_context
from thyroboard.cases.repository import delete_case, save_case
from thyroboard.cases.schema import Case
from thyroboard.paths import use_home

# The server's client is this byte-for-byte relay, which adds no header. It switches account after
# its imports, because that account may be unable to read the Python installation.
_RELAY = """
import asyncio, os, pwd, sys

async def copy_stream(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()

async def relay(reader, writer):
    server_reader, server_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    copies = copy_stream(reader, server_writer), copy_stream(server_reader, writer)
    await asyncio.gather(*copies, return_exceptions=True)

async def main():
    server = await asyncio.start_server(relay, "127.0.0.1", 0)
    account = pwd.getpwnam("nobody")
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


@contextmanager
def relay_as_nobody(address):
    """Yield a URL whose connections reach `address` from the account `nobody`."""
    if os.name != "posix" or os.geteuid() != 0:
        pytest.skip("Cannot switch to the account nobody: the tests do not run as root.")
    command = [sys.executable, "-c", _RELAY, str(urlsplit(address).port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = process.stdout.readline().strip()
            if not port:
                pytest.skip("Cannot switch to the account nobody: it is missing or setuid failed.")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_a_second_account_on_loopback_gets_the_demo(visit, browser, address, server_home):
    with relay_as_nobody(address) as relay_address, use_home(server_home):
        case = save_case(Case(label="Private to its account"))
        try:
            owner = visit(f"meeting?case={case.id}")
            expect(owner.get_by_text(case.label)).to_be_visible()
            expect(owner.get_by_text("Demo: your work is private")).to_have_count(0)
            with open_context(browser) as context:
                visitor = context.new_page()
                visitor.goto(f"{relay_address}/meeting?case={case.id}")
                expect(visitor.get_by_text("Demo: your work is private")).to_be_visible()
                expect(visitor.get_by_text("There is no meeting yet")).to_be_visible()
                expect(visitor.get_by_text(case.label)).to_have_count(0)
        finally:
            delete_case(case.id)
