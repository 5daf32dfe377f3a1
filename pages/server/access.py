"""Access control. The owner is the OS account that runs the server; anyone else gets the demo."""

import asyncio
import ipaddress
import re
import secrets
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.runtime.scriptrunner import get_script_run_ctx

from pages.server.accounts import is_own_connection
from thyroboard.errors import InputError
from thyroboard.paths import get_owner_home, use_home
from thyroboard.runtime.retention import get_visitor_home

Role = Literal["owner", "visitor", "rejected"]
COOKIE = "thyroboard_browser"
COOKIE_MAX_AGE_S = 90 * 24 * 3600  # must exceed the lifetime of a draft, whose only key it is
CLOSED = "This is closed in the demo. Install Thyroboard to use it on your own computer."
_BROWSER_KEY_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,128}")
_ROLE_HEADER = "x-thyroboard-role"
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip")
_PUBLIC_PATHS = ("/static/", "/api/vendor/")
# The browser itself then refuses any request to another host.
_POLICY = "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
# Set only where the OS cannot tell which account a connection comes from.
owner_token: str | None = None
_script_thread = threading.local()  # each serves a single session


class AccessMiddleware:
    """Assigns each request its role, and each browser the unguessable key to its drafts."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        role = await asyncio.to_thread(get_role, connection)
        if role == "rejected":
            response = PlainTextResponse("Open Thyroboard as localhost.", 400)
            return await response(scope, receive, send)
        if scope["type"] == "http" and _is_owner_token(connection.query_params.get("token")):
            return await _move_token_to_cookie(connection)(scope, receive, send)
        MutableHeaders(scope=scope)[_ROLE_HEADER] = role  # replaces any that the client sent
        key = connection.cookies.get(COOKIE)
        is_public = scope["path"].startswith(_PUBLIC_PATHS)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _POLICY
                # A revalidated page has status 304 and no Content-Type.
                is_page = headers.get("Content-Type", "").startswith("text/html")
                if is_page or "text/html" in connection.headers.get("Accept", ""):
                    headers.append("Set-Cookie", _format_browser_cookie(key))
            await send(message)

        needs_home = scope["path"].startswith("/api/") and not is_public
        with use_home(_get_home(role, key)) if needs_home else nullcontext():
            return await self.app(scope, receive, send_with_headers)


def get_role(connection: HTTPConnection) -> Role:
    is_proxied = any(name.startswith(_PROXY_HEADERS) for name in connection.headers)
    if is_proxied or not connection.client or not _is_loopback(connection.client.host):
        return "visitor"
    if not _is_loopback(connection.headers.get("host", "").rsplit(":", 1)[0].strip("[]")):
        # Another name for a server that listens on loopback alone indicates DNS rebinding.
        return "rejected" if _is_loopback(st.get_option("server.address") or "") else "visitor"
    if connection.scope["path"].startswith(_PUBLIC_PATHS):
        return "visitor"  # the same for everyone, so the account need not be looked up
    if owner_token:
        has_token = _is_owner_token(connection.cookies.get(_get_token_cookie_name()))
        return "owner" if has_token else "visitor"
    server = connection.scope.get("server")
    return "owner" if server and is_own_connection(connection.client, server) else "visitor"


def is_visitor() -> bool:
    return st.context.headers.get(_ROLE_HEADER) != "owner"


def get_session_home() -> Path:
    """Return the home of the session that this thread runs. There is no default."""
    if get_script_run_ctx(suppress_warning=True) is None:
        raise RuntimeError("This thread has no home. Wrap its function in paths.bind_to_home.")
    # `st.context` is empty once the browser disconnects, but the run may still be saving.
    key, role = st.context.cookies.get(COOKIE), st.context.headers.get(_ROLE_HEADER)
    if role:
        _script_thread.home = _get_home(role, key)
    if not hasattr(_script_thread, "home"):
        raise InputError("The browser lost its connection. Reload the page.")
    return _script_thread.home


def _get_home(role: str, key: str | None) -> Path:
    return get_owner_home() if role == "owner" else get_visitor_home(key or secrets.token_hex())


def _format_browser_cookie(key: str | None) -> str:
    if not key or not _BROWSER_KEY_PATTERN.fullmatch(key):
        key = secrets.token_urlsafe(32)
    return f"{COOKIE}={key}; Max-Age={COOKIE_MAX_AGE_S}; Path=/; HttpOnly; SameSite=Lax"


def _is_owner_token(token: str | None) -> bool:
    if not token or not owner_token:
        return False
    return secrets.compare_digest(token.encode(errors="replace"), owner_token.encode())


def _move_token_to_cookie(connection: HTTPConnection) -> Response:
    """Move the token from the address bar into a cookie."""
    response = RedirectResponse(connection.url.remove_query_params("token"), 303)
    response.set_cookie(
        _get_token_cookie_name(), connection.query_params["token"], COOKIE_MAX_AGE_S, httponly=True
    )
    return response


def _get_token_cookie_name() -> str:
    """Return a name that includes the port, since servers on one host share their cookies."""
    return f"thyroboard_owner_{st.get_option('server.port')}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"
