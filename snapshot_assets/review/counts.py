"""A review's counts in a reviewer's words. The flow diagram, the tables and the methods all show these."""

from collections.abc import Sequence

from snapshot_assets.snowball.account import Flow
from snapshot_assets.snowball.provenance import Entries, Iteration, Provenance

FILTERS = ("year", "type", "language", "retracted")
NOT_RECORDED = "not recorded"
_CHANGED = {"year": "publication year", "type": "type", "language": "language"}

Count = tuple[str, int]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def filters(search: Iteration) -> dict[str, str]:
    """Each filter that was set, as the works that it removes."""
    limits = (("before", search.from_year), ("after", search.to_year))
    years = [f"{word} {year}" for word, year in limits if year is not None]
    described = (
        (years, f"published {listed(years, 'or')}"),
        (search.types, f"of a type other than {listed(search.types, 'or')}"),
        (search.languages, f"in a language other than {listed(search.languages, 'or')}"),
        (search.exclude_retracted, "retracted"),
    )
    return {name: works for name, (setting, works) in zip(FILTERS, described, strict=True) if setting}


def filtered(review: Provenance, flow: Flow) -> list[Count]:
    """What each filter removed. One whose setting changed between iterations is named, not described."""
    counts = []
    for name in FILTERS:
        if settings := {filters(search).get(name) for search in review.iterations} - {None}:
            works = settings.pop() if len(settings) == 1 else f"outside the limits on {_CHANGED[name]}"
            counts.append((str(works), getattr(flow.removed, name)))
    return counts


def identified(review: Provenance, flow: Flow) -> list[Count]:
    """The parts of `flow.identified`, for the methods that the review used."""
    directions = {search.direction for search in review.iterations}
    indirect = any(search.indirect_nodes for search in review.iterations)
    parts = (
        ("Backward", flow.found_cited, directions != {"citing"}),
        ("Forward", flow.found_citing, directions != {"cited"}),
        ("Co-cited", flow.co_cited, indirect),
        ("Co-citing", flow.co_citing, indirect),
    )
    return [(label, number) for label, number, used in parts if used]


def removed(review: Provenance, flow: Flow) -> list[Count]:
    """What lies between `flow.identified` and `flow.candidates`."""
    parts = [("Duplicates and keypapers", flow.duplicates)]
    parts += [(works[0].upper() + works[1:], number) for works, number in filtered(review, flow)]
    if has_exclusions(review):
        parts.append(("Screened in the database search", flow.removed.screened))
    if review.earlier or review.total.earlier:
        parts.append(("Seen in earlier iterations", flow.earlier))
    return parts


def counts_table(review: Provenance) -> tuple[list[str], list[list[str | int]]]:
    """The heading and the rows: a column for each iteration, and one for their total."""

    def column(flow: Flow) -> dict[str, int | None]:
        raw = {"Backward": flow.raw_cited, "Forward": flow.raw_citing}
        cells: dict[str, int | None] = {}
        for label, number in identified(review, flow):
            cells |= (
                {f"{label}, raw": raw[label], f"{label}, deduplicated": number}
                if label in raw
                else {label: number}
            )
        decided = {"Included": flow.included, "Excluded": flow.excluded} if has_decisions(review) else {}
        return {
            **cells,
            "Records identified": flow.identified,
            **dict(removed(review, flow)),
            "To screen": flow.candidates,
            **decided,
            "No decision yet": flow.undecided,
        }

    searches, whole = review.iterations, bool(review.earlier)
    columns = [column(flow) for flow in [search.flow for search in searches] + [review.total] * whole]
    about: dict[str, list[str | int | None]] = {
        "Date": [f"{search.created_at:%Y-%m-%d}" for search in searches],
        "Keypapers searched from": [len(search.keypapers) for search in searches],
        "Keypapers without a reference list": [
            None if search.without_references is None else len(search.without_references)
            for search in searches
        ],
    }
    rows = {label: cells + [""] * whole for label, cells in about.items()}
    rows |= {label: [cells[label] for cells in columns] for label in columns[0]}
    heading = ["Count", *(f"Iteration {number + 1}" for number in range(len(searches))), *["Total"] * whole]
    return heading, [
        [label, *(NOT_RECORDED if n is None else n for n in cells)] for label, cells in rows.items()
    ]


def has_decisions(review: Provenance) -> bool:
    return review.total.undecided < review.total.candidates


def has_exclusions(review: Provenance) -> bool:
    return bool(review.total.removed.screened) or any(search.exclude for search in review.iterations)


def exclusions(review: Provenance) -> list[tuple[str, Entries]]:
    """The screened records that each iteration was given, with the words that say which iteration."""
    return [
        (f" in iteration {number}" if review.earlier else "", search.exclusions)
        for number, search in enumerate(review.iterations, 1)
        if search.exclusions and search.exclusions.total
    ]
