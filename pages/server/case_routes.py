"""A saved case's images over HTTP, for presenting. Each is read from the asker's own library."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from pages.server.field_routes import PRIVATE, build_image_routes
from thyroboard.errors import InputError

if TYPE_CHECKING:
    from thyroboard.cases.schema import Result
    from thyroboard.schema.source import Source


def _find_image(request: Request) -> tuple[Result, str]:
    from thyroboard.cases.repository import load_case
    from thyroboard.meetings.images import get_result

    keys = request.path_params
    return get_result(load_case(keys["case"]), keys["nodule"], keys["result"]), keys["digest"]


def _open_image(request: Request) -> Source:
    from thyroboard.meetings.images import open_image

    return open_image(*_find_image(request))


def _serve_geometry(result: Result, digest: str) -> Response:
    from thyroboard.meetings import images

    source = images.open_image(result, digest)
    is_substitute = images.is_substitute(result, digest, source)
    geometry = {
        "width": source.box.right,
        "height": source.box.bottom,
        "contentBox": images.find_content_box(source),
        "mpp": source.mpp,
        "substituteNote": images.SLIDE_UNAVAILABLE if is_substitute else "",
    }
    return JSONResponse(geometry, 200, PRIVATE)


def _serve_overview(result: Result, digest: str) -> Response:
    from thyroboard.meetings.images import encode_overview

    return Response(encode_overview(result, digest), 200, PRIVATE, "image/jpeg")


def _serve_outlines(result: Result, digest: str) -> Response:
    """Serve each polygon as a flat list of x and y, or a slide's overview under its map."""
    import shapely

    from thyroboard.cases.repository import read_library_file
    from thyroboard.io.images import encode_data_url
    from thyroboard.meetings.images import is_slide_image, read_outlines

    outlines = read_outlines(result, digest)
    polygons = [
        shapely.get_coordinates(outline).round(1).ravel().tolist() for outline in outlines.polygons
    ]
    map_url = None
    if result.marked and is_slide_image(result, digest):
        map_url = encode_data_url(read_library_file(result.marked), "jpeg")
    return JSONResponse(
        {"title": outlines.title, "polygons": polygons, "mapUrl": map_url}, 200, PRIVATE
    )


def _serve_frames(result: Result, digest: str) -> Response:
    from thyroboard.cases.loops import unpack_frames
    from thyroboard.cases.repository import read_library_file
    from thyroboard.io.images import encode_data_url

    if all(loop.file != digest for loop in result.loops.values()):
        raise InputError("This image has no cine loop.")
    frames = unpack_frames(read_library_file(digest))
    return JSONResponse([encode_data_url(frame, "jpeg") for frame in frames], 200, PRIVATE)


def _handle_request(serve: Callable[[Result, str], Response], request: Request) -> Response:
    try:
        return serve(*_find_image(request))
    except InputError as error:  # the presenter shows this message in place of the image
        raise HTTPException(404, str(error)) from None


ROUTES = [
    Mount(
        "/api/case/{case}/{nodule}/{result}/{digest}",
        routes=[
            *build_image_routes(_open_image),
            Route("/geometry", partial(_handle_request, _serve_geometry)),
            Route("/overview", partial(_handle_request, _serve_overview)),
            Route("/outlines", partial(_handle_request, _serve_outlines)),
            Route("/frames", partial(_handle_request, _serve_frames)),
        ],
    )
]
