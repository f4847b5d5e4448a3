"""What every page's function is given: the request, its form, and the reviews."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.core.remedies import worded_by
from snapshot_assets.hosting.records import Key, Refusals
from snapshot_assets.hosting.service import Reviews
from snapshot_assets.hosting.store import NotFoundError
from snapshot_assets.references.read import LARGEST_FILE
from snapshot_assets.web import forms
from snapshot_assets.web.rendering import render
from snapshot_assets.web.wording import PAGE

ITERATION = "/reviews/{review}/{number:int}/"
LARGEST_NUMBER = 999_999_999


def address(key: Key) -> str:
    return f"/reviews/{key.review}/{key.number}/"


def whole_number(text: str, default: int) -> int:
    return min(int(text[:10]), LARGEST_NUMBER) if text.isdecimal() else default


@dataclass(frozen=True)
class Visit:
    request: Request
    reviews: Reviews
    form: forms.Form

    @property
    def key(self) -> Key:
        named = self.request.path_params
        return Key(named["review"], min(named["number"], LARGEST_NUMBER))

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def show(self, template: str, refusals: Refusals | None = None, /, **values: object) -> Response:
        """A page. One about an iteration also gets `key`, `here`, `review` and `iteration`."""
        plain = self.reviews.without_paths
        if "review" in self.request.path_params:
            values |= {
                "key": self.key,
                "here": address(self.key),
                "review": self.reviews.store.review(self.key.review),
                "iteration": self.reviews.iteration(self.key),
            }
        status = 422 if refusals and self.request.method == "POST" else 200
        refusals = {field: list(map(plain, texts)) for field, texts in (refusals or {}).items()}
        limits = {"file": LARGEST_FILE, "form": forms.LARGEST_FORM}
        return render(self.request, template, status, refusals=refusals, plain=plain, limits=limits, **values)

    def go(self, key: Key, rest: str = "") -> Response:
        return RedirectResponse(address(key) + rest, 303)


def route(method: str, path: str, page: Callable[[Visit], Response], *, uploads: bool = False) -> Route:
    """`page` runs in a thread, so it may wait for the disk or a worker."""

    def worded(visit: Visit) -> Response:
        with worded_by(PAGE):
            return page(visit)

    async def endpoint(request: Request) -> Response:
        reviews: Reviews = request.app.state.reviews
        try:
            with reviews.store.temporary_folder() if uploads else nullcontext() as folder:
                form = await forms.read_form(request, folder) if method == "POST" else forms.Form()
                return await run_in_threadpool(worded, Visit(request, reviews, form))
        except (SnapshotError, OSError) as error:
            status = (
                404 if isinstance(error, NotFoundError) else 409 if isinstance(error, SnapshotError) else 500
            )
            return problem_page(request, status, reviews.without_paths(explain(error)))

    return Route(path, endpoint, methods=[method], name=page.__name__)


def problem_page(request: Request, status: int, message: str) -> Response:
    return render(request, "problem.html", status, message=message, missing=status == 404)
