"""The pages, by their addresses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio.to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response

from snapshot_assets.hosting.service import Reviews
from snapshot_assets.web import screening_pages as screening
from snapshot_assets.web import search_pages as search
from snapshot_assets.web import start_pages as start
from snapshot_assets.web.rendering import static_routes
from snapshot_assets.web.visit import ITERATION, problem_page, route

THREADS = 200
"""A request that waits for a worker holds one."""


def build_app(reviews: Reviews) -> Starlette:
    routes = [
        route("GET", "/", start.new_form),
        route("POST", "/", start.submit, uploads=True),
        route("GET", "/reviews", search.list_reviews),
        route("GET", ITERATION, search.current_step),
        route("GET", ITERATION + "change", start.stored_form),
        route("POST", ITERATION + "change", start.submit, uploads=True),
        route("POST", ITERATION + "copy", start.copy),
        route("POST", ITERATION + "correct", start.correct),
        route("POST", ITERATION + "search", search.start),
        route("GET", ITERATION + "progress", search.progress),
        route("POST", ITERATION + "cancel", search.cancel),
        route("GET", ITERATION + "files/{name}", search.file),
        route("GET", ITERATION + "export", search.export),
        route("GET", ITERATION + "screen", screening.candidates),
        route("POST", ITERATION + "screen", screening.decide),
        route("GET", ITERATION + "decisions.csv", screening.download),
        route("POST", ITERATION + "decisions", screening.upload, uploads=True),
        route("POST", ITERATION + "continue", search.carry_on),
        route("GET", ITERATION + "delete", search.confirm_deletion),
        route("POST", ITERATION + "delete", search.delete),
        *static_routes(),
    ]
    handlers = {HTTPException: _refused, ClientDisconnect: lambda *_: Response(status_code=400)}
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=_more_threads)
    app.state.reviews = reviews
    return app


def _refused(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405 and request.method == "GET":
        return RedirectResponse("./", 303)  # the address of a form, from a bookmark or the browser's history
    message = "There is no such page." if error.detail == "Not Found" else error.detail
    response = problem_page(request, error.status_code, message)
    response.headers.update(error.headers or {})
    return response


@asynccontextmanager
async def _more_threads(_: Starlette) -> AsyncIterator[None]:
    anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
    yield
