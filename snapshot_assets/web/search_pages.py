"""The pages of a search: its progress, its results and downloads, and the list of reviews."""

from datetime import UTC, datetime

from starlette.background import BackgroundTask
from starlette.responses import JSONResponse, RedirectResponse, Response

from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.hosting import decisions
from snapshot_assets.hosting.records import Key, Refusals
from snapshot_assets.hosting.store import NotFoundError
from snapshot_assets.review.export import OF_THE_WHOLE_SEARCH
from snapshot_assets.web import start_pages
from snapshot_assets.web.search_files import file_response, files_of
from snapshot_assets.web.visit import Visit, whole_number

LIKELIEST = 3
OFFERED_ENDINGS = (".html", ".ris", ".csv")
"""A search's other files are for programs, and name the server's folders."""


def current_step(visit: Visit) -> Response:
    match visit.reviews.iteration(visit.key).status:
        case "draft":
            return start_pages.stored_form(visit)
        case "checked":
            return start_pages.keypapers(visit)
        case "done":
            return results(visit)
        case "stopped":
            return visit.show("stopped.html", now=datetime.now(UTC))
    return visit.show("progress.html", progress=_progress(visit))


def progress(visit: Visit) -> Response:
    return JSONResponse(_progress(visit))


def _progress(visit: Visit) -> dict[str, object]:
    place, (phase, done, total) = visit.reviews.progress(visit.key)
    if place:
        phase = f"Waiting for other searches to finish. Yours is number {place:,} in the queue"
    elif total or done:
        phase += f": {done:,} of {total:,}" if total else f": {done:,}"
    running = visit.reviews.iteration(visit.key).status in ("checking", "searching")
    return {"running": running, "text": f"{phase}…", "share": done / total if total else None}


def start(visit: Visit) -> Response:
    visit.reviews.search(visit.key)
    return visit.go(visit.key)


def cancel(visit: Visit) -> Response:
    visit.reviews.cancel(visit.key)
    return visit.go(visit.key)


def results(visit: Visit, refusals: Refusals | None = None, merged: object = None) -> Response:
    store, key = visit.reviews.store, finished(visit)
    screening = store.screening(key)
    return visit.show(
        "results.html",
        refusals,
        tally=screening.tally(),
        likeliest=screening.candidates("all", 1, LIKELIEST),
        files=sorted(name for name in files_of(store.search_folder(key)) if name.endswith(OFFERED_ENDINGS)),
        last=store.keys(key.review)[-1],
        unused=len(decisions.unused(store, key.review)),
        merged=merged,
        asked=visit.request.query_params,
    )


def finished(visit: Visit) -> Key:
    """The key of the visit's iteration, which must have results."""
    if visit.reviews.iteration(visit.key).status != "done":
        raise NotFoundError("This search has not finished yet.")
    return visit.key


def file(visit: Visit) -> Response:
    name = visit.request.path_params["name"]
    files = (
        files_of(visit.reviews.store.search_folder(finished(visit))) if name.endswith(OFFERED_ENDINGS) else {}
    )
    return file_response(files.get(name), download=bool(visit.query("download")))


def export(visit: Visit) -> Response:
    key, top = finished(visit), visit.query("top")
    if top and not whole_number(top, 0):
        return results(visit, {"top": ["Type a whole number, such as 200, or nothing for all of them."]})
    if visit.query("format") in OF_THE_WHOLE_SEARCH and (top or visit.query("direction")):
        return results(
            visit, {"format": ["This format describes the whole search. Choose all the works for it."]}
        )
    try:
        path, remove = visit.reviews.export(
            key,
            visit.query("format"),
            keypapers=bool(visit.query("keypapers")),
            direction=visit.query("direction") or None,
            top=whole_number(top, 0) or None,
        )
    except SnapshotError as error:
        return results(visit, {"format": [explain(error)]})
    response = file_response(path, download=True)
    response.background = BackgroundTask(remove)
    return response


def carry_on(visit: Visit) -> Response:
    try:
        return visit.go(visit.reviews.carry_on(finished(visit), "update" if visit.form["update"] else "next"))
    except SnapshotError as error:
        return results(visit, {"continue": [explain(error)]})


def list_reviews(visit: Visit) -> Response:
    listed, problems = visit.reviews.store.listing()
    return visit.show("reviews.html", listed=listed, problems=problems)


def confirm_deletion(visit: Visit) -> Response:
    return visit.show("delete.html")


def delete(visit: Visit) -> Response:
    visit.reviews.delete(visit.key)
    return RedirectResponse("/reviews", 303)
