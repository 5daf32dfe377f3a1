"""Pictures, outlines and downloads over HTTP. Each is read from the asking browser's own draft.

Streamlit's own `/media` is not used: it checks nobody, and tells large files apart by a sample.
"""

import importlib
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

from pages.server.access import COOKIE
from thyroboard.errors import InputError
from thyroboard.runtime.retention import get_draft_directory

if TYPE_CHECKING:
    from thyroboard.schema.source import Source
    from thyroboard.schema.study import Study

PRIVATE = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}


def _find_source(request: Request) -> tuple[Study, Source]:
    from pages.state.store import read_draft
    from thyroboard.microscopy.modality import list_microscopy_modalities

    if (page := request.path_params["page"]) in list_microscopy_modalities():
        study = read_draft(get_draft_directory(request.cookies.get(COOKIE, ""), page)).study
        for source in study.sources:
            if source.digest == request.path_params["digest"] and source.digest in study.evidence:
                return study, source
    raise HTTPException(404, "This picture is not open in this browser.")


def _import_page_module(request: Request, name: str) -> ModuleType:
    return importlib.import_module(f"pages.components.{request.path_params['page']}.{name}")


def build_image_routes(source_of: Callable[[Request], Source]) -> list[Route]:
    def serve_jpeg(maker: str, request: Request) -> Response:
        from pages.components.viewer import images

        position = (value for value in request.path_params.values() if isinstance(value, int))
        try:
            return Response(
                getattr(images, maker)(source_of(request), *position), 200, PRIVATE, "image/jpeg"
            )
        except InputError as error:  # a damaged part of a slide
            raise HTTPException(422, str(error)) from None

    return [
        Route("/tiles/{level:int}/{column:int}/{row:int}", partial(serve_jpeg, "encode_tile")),
        Route("/portraits/{x:int}/{y:int}/{reach:int}", partial(serve_jpeg, "encode_thumbnail")),
    ]


def serve_objects(request: Request) -> Response:
    study, source = _find_source(request)
    found = _import_page_module(request, "scene").serialize_objects(
        source, study.evidence[source.digest]
    )
    return JSONResponse(found, 200, PRIVATE)


def serve_download(request: Request) -> Response:
    (study, source), name = _find_source(request), request.path_params["name"]
    downloads = _import_page_module(request, "downloads")
    if name not in downloads.LABELS or len(study.evidence) < len(study.sources):
        raise HTTPException(404)
    name, content = downloads.build_download(study, study.sources.index(source), name)
    headers = PRIVATE | {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, 200, headers, "application/octet-stream")


ROUTES = [
    Mount(
        "/api/{page}/{digest}",
        routes=[
            *build_image_routes(lambda request: _find_source(request)[1]),
            Route("/objects", serve_objects),
            Route("/downloads/{name}", serve_download),
        ],
    )
]
