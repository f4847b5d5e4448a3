"""The PRISMA 2020 flow diagram of a whole review's citation searching, as SVG."""

import textwrap
from pathlib import Path
from typing import NamedTuple

from snapshot_assets.review import counts
from snapshot_assets.review.templates import render
from snapshot_assets.review.works import RankedWorks
from snapshot_assets.snowball.provenance import Provenance

LINE_LETTERS, LINE_HEIGHT = 46, 18
TOP, PADDING, GAP, LEAST_HEIGHT = 48, 11, 32, 104


class Line(NamedTuple):
    text: str
    number: int | None
    role: str
    """Names its number in the SVG."""
    bold: bool


class Stage(NamedTuple):
    name: str
    top: int
    height: int
    main: list[Line]
    aside: list[Line]


def write_prisma(works: RankedWorks, path: Path) -> None:
    path.write_bytes(flow_diagram(works.ranking.provenance).encode())


def flow_diagram(review: Provenance) -> str:
    flow, first = review.total, review.iterations[0]
    found = _lines("Records identified from citation searching", flow.identified, "identified", bold=True)
    for label, number in counts.identified(review, flow):
        found += _lines(label, number, "found")
    seeds = counts.count(first.entries.total, "seed reference")
    found += _lines(f"{counts.count(len(review.iterations), 'iteration')}, starting from {seeds}")
    if first.entries.unmatched:
        found += _lines("Seed references that matched nothing", first.entries.unmatched, "unmatched")

    dropped = _lines("Records removed before screening", flow.identified - flow.candidates, bold=True)
    for label, number in counts.removed(review, flow):
        dropped += _lines(label, number, "removed")
    for when, given in counts.exclusions(review):
        records = counts.count(given.total, "screened record")
        dropped += _lines(f"({given.unmatched:,} of the {records} matched nothing{when})")

    screened = _lines("Records to screen", flow.candidates, "to-screen", bold=True)
    waiting = _lines("Records with no decision yet", flow.undecided, "undecided", bold=True)
    if counts.has_decisions(review):
        screened += _lines("Records screened", flow.included + flow.excluded, "screened")
        waiting = _lines("Records excluded", flow.excluded, "excluded", bold=True) + waiting * bool(
            flow.undecided
        )
        included = _lines("Records included", flow.included, "included", bold=True)
    else:
        included = _lines("Records included", bold=True) + _lines("No decision has been recorded yet")

    stages, top = [], TOP
    for name, main, aside in (
        ("Identification", found, dropped),
        ("Screening", screened, waiting),
        ("Included", included, []),
    ):
        height = max(LEAST_HEIGHT, 2 * PADDING + LINE_HEIGHT * max(len(main), len(aside)))
        stages.append(Stage(name, top, height, main, aside))
        top += height + GAP
    return render("prisma.svg", stages=stages, height=top - GAP + 2, gap=GAP, line_height=LINE_HEIGHT)


def _lines(label: str, number: int | None = None, role: str = "", bold: bool = False) -> list[Line]:
    """SVG wraps no text. The number goes on the last line if it fits there."""
    width = LINE_LETTERS - 7 * bold
    texts = textwrap.wrap(label, width)
    if number is not None and len(f"{texts[-1]} (n = {number:,})") > width:
        texts.append("")
    return [Line(text, None, "", bold) for text in texts[:-1]] + [Line(texts[-1], number, role, bold)]
