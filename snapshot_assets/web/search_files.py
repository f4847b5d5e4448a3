"""Serves the report and the files of a finished search, and nothing else on the disk."""

from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.files import files_below
from snapshot_assets.web.guard import Guard
from snapshot_assets.web.rendering import render, static_routes

# The report holds its own scripts. The sandbox keeps them from acting as the site that serves it.
REPORT_POLICY = (
    "sandbox allow-scripts allow-downloads allow-modals allow-popups allow-popups-to-escape-sandbox; "
    "form-action 'none'; frame-ancestors 'none'"
)


def files_of(folder: Path) -> dict[str, Path]:
    """By relative name, the visible files that really lie in the folder."""
    inside = folder.resolve()
    paths = {name: (folder / name).resolve() for name in files_below(folder, "")}
    return {name: path for name, path in paths.items() if path.is_relative_to(inside) and path.is_file()}


def file_response(path: Path | None, *, download: bool = False) -> Response:
    """A report to read, or any other file to save."""
    if path is None:
        raise HTTPException(404, "This search has no such file.")
    if path.suffix == ".html" and not download:
        return FileResponse(path, headers={"Content-Security-Policy": REPORT_POLICY})
    return FileResponse(path, filename=path.name, media_type="application/octet-stream")


def search_files(folder_of: Callable[[str], Path]) -> ASGIApp:
    """An app to mount anywhere. `NAME/` lists the files of `folder_of(NAME)`, and `NAME/FILE` is one."""

    def answer(request: Request) -> Response:
        search, name = request.path_params["search"], request.path_params["name"]
        try:
            is_plain = search.isprintable() and not search.startswith(".") and not set(search) & set("\\:")
            files = files_of(folder_of(search)) if is_plain else {}
        except (SnapshotError, OSError):
            files = {}
        if not files:
            raise HTTPException(404, "There is no finished search of that name.")
        if name:
            return file_response(files.get(name))
        sizes = {name: path.stat().st_size for name, path in files.items()}
        return render(request, "files.html", search=search, sizes=sizes)

    return Guard(Starlette(routes=[*static_routes(), Route("/{search}/{name:path}", answer)]))
