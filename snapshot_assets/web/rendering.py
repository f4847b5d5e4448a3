"""Fills the templates, and serves the styles and the script that they name."""

from functools import partial
from pathlib import Path

import jinja2
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse
from starlette.routing import Route

from snapshot_assets.core.text import human_bytes
from snapshot_assets.web.wording import LABELS, LANGUAGES, TYPES

HERE = Path(__file__).parent
STATIC_PREFIX = "/_static/"
STATIC = (HERE.parent / "review/page/base.css", HERE / "static/page.css", HERE / "static/page.js")

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "n": "{:,}".format,
    "count": lambda number, noun, plural="": f"{number:,} {noun if number == 1 else plural or noun + 's'}",
    "bytes": human_bytes,
    "day": lambda instant: f"{instant.day} {instant:%B %Y}",
}
_templates.globals |= {"labels": LABELS, "types": TYPES, "languages": LANGUAGES}


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    page = _templates.get_template(template).render(values, base=request.scope.get("root_path", ""))
    return HTMLResponse(page, status)


def static_routes() -> list[Route]:
    async def send(path: Path, _: Request) -> FileResponse:
        return FileResponse(path, headers={"Cache-Control": "no-cache"})

    return [Route(STATIC_PREFIX + path.name, partial(send, path), name=path.name) for path in STATIC]
