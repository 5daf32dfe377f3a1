"""What surrounds Streamlit: its routes, and work at start-up and in the background."""

import asyncio
import secrets
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from streamlit import net_util

from pages.components.text import escape_markdown
from pages.server import access, warm_up
from pages.server.accounts import can_identify_accounts
from thyroboard import paths
from thyroboard.errors import InputError, describe_os_error
from thyroboard.paths import bind_to_home, get_owner_home, use_home
from thyroboard.runtime.jobs import cancel_all_jobs
from thyroboard.runtime.retention import (
    check_disk_quota,
    delete_expired_drafts,
    delete_expired_homes,
)

_SWEEP_EVERY_S = 600
MIDDLEWARE = [Middleware(access.AccessMiddleware)]
ROUTES = [
    Mount("/api/vendor/fonts", StaticFiles(directory=paths.FONT_DIRECTORY)),
    Mount(
        "/api/vendor", StaticFiles(directory=Path(__file__).parents[1] / "components/viewer/vendor")
    ),
]


# Streamlit asks another host for this machine's public address, to print it and to check origins.
net_util.get_external_ip = lambda: None  # type: ignore[assignment]


@asynccontextmanager
async def run_lifespan(_: object) -> AsyncIterator[None]:
    paths.find_home = access.get_session_home
    paths.check_write_size = check_disk_quota
    if not can_identify_accounts():
        _create_owner_token()
    with use_home(get_owner_home()):
        threading.Thread(target=bind_to_home(warm_up.run), daemon=True).start()
        sweeper = asyncio.create_task(_run_maintenance())
    yield
    sweeper.cancel()
    cancel_all_jobs()


def handle_script_error(error: Exception) -> bool:
    if isinstance(error, InputError):  # from a callback
        st.error(escape_markdown(str(error)))
        return True
    if isinstance(error, OSError):
        st.error(describe_storage_error(error))
        return True
    st.error(
        "Something went wrong inside Thyroboard. Your work is kept: reload the page. "
        "If it happens again, the terminal that runs Thyroboard has the details."
    )
    return True


def describe_storage_error(error: OSError) -> str:
    return escape_markdown(
        f"Thyroboard could not read or write a file: {describe_os_error(error)} "
        "Check that its home directory is writable, and reload the page."
    )


def _create_owner_token() -> None:
    access.owner_token = secrets.token_urlsafe(32)
    url = f"http://localhost:{st.get_option('server.port')}/?token={access.owner_token}"
    print(f"\n  Open this private link for your own cases; any other shows the demo:\n  {url}")
    sys.stdout.flush()


async def _run_maintenance() -> None:
    await asyncio.sleep(10)  # the first page comes first
    await asyncio.to_thread(_finish_backup)
    while True:
        await asyncio.to_thread(_delete_expired)
        await asyncio.sleep(_SWEEP_EVERY_S)


def _delete_expired() -> None:
    warm_up.wait_for_imports()
    from thyroboard.registry import delete_unused_uploads

    for delete in (delete_expired_drafts, delete_expired_homes, delete_unused_uploads):
        with suppress(OSError, InputError):  # such as a read-only home, which the pages report
            delete()


def _finish_backup() -> None:
    warm_up.wait_for_imports()
    from thyroboard.cases.integrity import finish_backup

    with suppress(OSError, InputError):  # such as a damaged library, which the pages report
        finish_backup()
