import asyncio
import re
import socket
from http.cookies import SimpleCookie

import pytest
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import Response

from pages.server import access, accounts, lifespan


@pytest.fixture
def addresses():
    """The client's and the server's address of an open loopback connection."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as client,
    ):
        yield {"client": client.getsockname(), "server": listener.getsockname()}


def make_scope(addresses, headers, query=""):
    raw_headers = Headers({"host": "localhost"} | headers).raw
    scope = {"type": "http", "path": "/", "headers": raw_headers, "query_string": query.encode()}
    return scope | addresses


def send_request(scope, status=200):
    """Return the role that reaches the application, and the cookies that the response sets."""
    roles, messages = [], []

    async def application(scope, receive, send):
        roles.append(Headers(scope=scope)["x-thyroboard-role"])
        await Response(status_code=status)(scope, receive, send)

    async def send(message):
        messages.append(message)

    asyncio.run(access.AccessMiddleware(application)(scope, None, send))
    cookies = SimpleCookie(Headers(raw=messages[0]["headers"]).get("set-cookie", ""))
    return next(iter(roles), None), cookies


@pytest.mark.parametrize(
    ("listen_address", "overrides", "headers", "role"),
    [
        ("localhost", {}, {"host": "localhost:8501"}, "owner"),
        ("::", {}, {"host": "[::1]:8501"}, "owner"),
        ("localhost", {"client": ("127.0.0.1", 1)}, {}, "visitor"),
        ("localhost", {}, {"host": "rebound.example"}, "rejected"),
        ("localhost", {}, {"via": "1.1 proxy"}, "visitor"),
        ("0.0.0.0", {"client": ("192.0.2.7", 1)}, {}, "visitor"),
        (None, {}, {"host": "board.example"}, "visitor"),
        (None, {"client": None}, {}, "visitor"),
    ],
)
def test_only_this_account_on_loopback_is_the_owner(
    addresses, listen_address, overrides, headers, role, monkeypatch
):
    monkeypatch.setattr(access.st, "get_option", lambda _: listen_address)
    assert access.get_role(HTTPConnection(make_scope(addresses | overrides, headers))) == role


@pytest.mark.parametrize("is_own", [accounts.is_own_connection, accounts.is_in_own_process])
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connection_is_this_accounts_until_it_is_closed(host, is_own):
    try:
        listener = socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0])
    except OSError:
        pytest.skip(f"Cannot listen on {host}.")
    with listener, socket.create_connection(listener.getsockname()[:2]) as client:
        endpoints = client.getsockname(), listener.getsockname()
        assert is_own(*endpoints)
        client.close()
        assert not is_own(*endpoints)


def test_the_browser_cookie_outlives_drafts_and_is_renewed(addresses):
    _, cookies = send_request(make_scope(addresses, {"accept": "text/html"}))
    headers = {"accept": "text/html", "cookie": f"{access.COOKIE}={cookies[access.COOKIE].value}"}
    _, renewed = send_request(make_scope(addresses, headers), status=304)
    assert renewed == cookies
    assert int(renewed[access.COOKIE]["max-age"]) > 31 * 24 * 3600


def test_the_printed_token_replaces_the_account_check(addresses, monkeypatch, capsys):
    monkeypatch.setattr(access, "owner_token", None)
    lifespan._create_owner_token()
    query = re.search(r"\?(\S+)", capsys.readouterr().out)[1]
    assert send_request(make_scope(addresses, {}, "token=wrong")) == ("visitor", {})
    _, cookies = send_request(make_scope(addresses, {}, query))
    (cookie,) = cookies.values()
    for value, role in ((cookie.value, "owner"), ("wrong", "visitor")):
        assert send_request(make_scope(addresses, {"cookie": f"{cookie.key}={value}"}))[0] == role
