"""A slide's tiles and outlines over HTTP, for the browser that opened it and no other."""

from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from pages.server.access import COOKIE
from pages.server.field_routes import PRIVATE, build_image_routes
from thyroboard.errors import InputError
from thyroboard.runtime.retention import get_draft_directory

if TYPE_CHECKING:
    from pages.state.store import Snapshot
    from thyroboard.io.slides import Slide


def _read_draft(request: Request) -> Snapshot:
    from pages.state.store import read_draft

    return read_draft(get_draft_directory(request.cookies.get(COOKIE, ""), "slide"))


def _open_requested_slide(request: Request) -> Slide:
    from pages.components.slide.state import get_settings

    settings = get_settings(_read_draft(request).study)
    if settings and settings.digest == request.path_params["digest"]:
        with suppress(InputError):
            return settings.open_slide()
    raise HTTPException(404, "This slide is not open in this browser.")


def serve_objects(request: Request) -> Response:
    from pages.components.slide import scene
    from pages.state.store import get_run
    from thyroboard.schema.source import Box

    slide = _open_requested_slide(request)
    _, run = get_run(_read_draft(request).header.id) or (None, None)
    edges = request.query_params.get("view", "").split(",")
    findings = run and run.findings
    if not (findings and findings.tiles and findings.scan.slide == slide):
        raise HTTPException(404)
    if len(edges) != 4 or not all(edge.isdecimal() and len(edge) < 10 for edge in edges):
        raise HTTPException(400)
    return JSONResponse(scene.serialize_objects(findings, Box(*map(int, edges))), 200, PRIVATE)


ROUTES = [
    Mount(
        "/api/slide/{digest}",
        routes=[*build_image_routes(_open_requested_slide), Route("/objects", serve_objects)],
    )
]
