"""The pages on which candidates get their decisions."""

from functools import partial
from typing import cast, get_args

from starlette.responses import Response

from snapshot_assets.core.errors import InputError, SnapshotError, explain
from snapshot_assets.hosting import decisions
from snapshot_assets.hosting.screening import Decision, Shown
from snapshot_assets.hosting.store import NotFoundError
from snapshot_assets.web.search_pages import finished, results
from snapshot_assets.web.visit import Visit, whole_number

PER_PAGE = 20
DECISIONS: dict[str, Decision | None] = {"include": "include", "exclude": "exclude", "clear": None}


def candidates(visit: Visit) -> Response:
    """Without `from`, it starts where the reviewer left off."""
    screening, shown = visit.reviews.store.screening(finished(visit)), _shown(visit)
    undecided = screening.candidates("undecided", 1, 1) if shown == "all" else []
    first = whole_number(visit.query("from"), undecided[0].rank if undecided else 1)
    found = screening.candidates(shown, first, PER_PAGE + 1)
    return visit.show(
        "screen.html",
        tally=screening.tally(),
        shown=shown,
        candidates=found[:PER_PAGE],
        earlier=screening.rank_before(shown, first, PER_PAGE),
        later=found[PER_PAGE].rank if found[PER_PAGE:] else None,
    )


def decide(visit: Visit) -> Response:
    screening, rank = visit.reviews.store.screening(finished(visit)), whole_number(visit.form["rank"], 0)
    if visit.form["decision"] not in DECISIONS:
        raise InputError("A decision is to include or to exclude.")
    if not screening.decide(rank, DECISIONS[visit.form["decision"]]):
        raise NotFoundError("There is no such candidate.")
    if visit.request.headers.get("accept") == "application/json":
        return Response(status_code=204)
    return visit.go(visit.key, f"screen?show={_shown(visit)}&from={rank}#candidate-{rank + 1}")


def upload(visit: Visit) -> Response:
    key, files = finished(visit), visit.form.files["decisions"]
    if visit.form.refusals or not files:
        return results(visit, visit.form.refusals or {"decisions": ["Choose a file of decisions first."]})
    try:
        merged = visit.reviews.errand(partial(decisions.merge, visit.reviews.store, key.review, files))
    except SnapshotError as error:
        return results(visit, {"decisions": [explain(error)]})
    return results(visit, merged=merged)


def download(visit: Visit) -> Response:
    table = decisions.as_csv(visit.reviews.store, finished(visit).review)
    return Response(table, 200, {"Content-Disposition": 'attachment; filename="decisions.csv"'}, "text/csv")


def _shown(visit: Visit) -> Shown:
    return cast(Shown, visit.query("show")) if visit.query("show") in get_args(Shown) else "all"
