"""The pages before a search: its form, and the check of its keypapers."""

from starlette.responses import Response

from snapshot_assets.core.errors import SnapshotError, explain
from snapshot_assets.hosting import checking
from snapshot_assets.hosting.records import Refusals, TypedOptions
from snapshot_assets.web.visit import Visit, whole_number

KEYPAPERS_PER_PAGE = 100
FILE_FIELDS = ("keypapers_files", "exclude")


def new_form(visit: Visit) -> Response:
    return _form(visit, {}, name="", settings=TypedOptions(), pasted="", uploads=())


def stored_form(visit: Visit) -> Response:
    store, review = visit.reviews.store, visit.key.review
    iteration, record = visit.reviews.iteration(visit.key), store.review(review)
    if visit.key.number > 1 or iteration.status in ("searching", "done"):
        return visit.go(visit.key)
    pasted = store.pasted_file(review).read_text("utf-8")
    return _form(
        visit,
        iteration.refusals,
        name=record.name,
        settings=record.settings,
        pasted=pasted,
        uploads=record.uploads,
    )


def submit(visit: Visit) -> Response:
    form, review = visit.form, visit.request.path_params.get("review")
    settings = TypedOptions(
        direction=form["direction"] or "both",
        from_year=form["from_year"],
        to_year=form["to_year"],
        types=tuple(form.values["types"]),
        languages=tuple(form.values["languages"]),
        other_languages=form["other_languages"],
        exclude_retracted=bool(form["exclude_retracted"]),
        indirect=form["indirect"],
        max_results=form["max_results"],
    )
    arrived = {field: form.files[field] for field in FILE_FIELDS}
    if not (review or form["pasted"] or form.refusals or any(arrived.values())):
        refusals = {"keypapers_files": [checking.NO_KEYPAPERS]}
        return _form(visit, refusals, name=form["name"], settings=settings, pasted="", uploads=())
    key = visit.reviews.submit(
        review,
        name=form["name"],
        settings=settings,
        pasted=form["pasted"],
        arrived=arrived,
        removed=form.values["remove"],
        refusals=form.refusals,
    )
    return visit.go(key)


def copy(visit: Visit) -> Response:
    return visit.go(visit.reviews.copy(visit.key.review))


def keypapers(visit: Visit, refusals: Refusals | None = None) -> Response:
    check = checking.read_check(visit.reviews.store, visit.key.review)
    pages = -(-len(check.keypapers) // KEYPAPERS_PER_PAGE)
    page = max(1, min(pages, whole_number(visit.query("page"), 1)))
    shown = check.worst_first()[(page - 1) * KEYPAPERS_PER_PAGE : page * KEYPAPERS_PER_PAGE]
    return visit.show(
        "check.html", refusals, check=check, shown=shown, page=page, pages=pages, typed=visit.form["text"]
    )


def correct(visit: Visit) -> Response:
    form = visit.form
    change = checking.EntryChange(form["entry"], form["action"], form["text"])
    try:
        visit.reviews.correct(visit.key.review, change)
    except SnapshotError as error:
        if visit.reviews.iteration(visit.key).status != "checked":
            raise
        return keypapers(visit, {f"entry-{change.token}": [explain(error)]})
    return visit.go(visit.key, f"?page={whole_number(visit.query('page'), 1)}#entry-{change.token}")


def _form(visit: Visit, refusals: Refusals, **values: object) -> Response:
    try:
        source = visit.reviews.source.name()
    except (SnapshotError, OSError) as error:
        source, refusals = "", refusals | {"source": [explain(error)]}
    action = "change" if "review" in visit.request.path_params else "/"
    return visit.show("form.html", refusals, source=source, action=action, **values)
