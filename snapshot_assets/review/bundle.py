"""The files that a search leaves for its reviewer."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from snapshot_assets.review.citations import ris_parts, write_ris
from snapshot_assets.review.ranking import read_ranking
from snapshot_assets.review.report import write_report
from snapshot_assets.review.sheets import write_csv
from snapshot_assets.review.works import ranked_works

REPORT = "report.html"
SCREENING = "screening.ris"
CANDIDATES = "candidates.csv"


def write_review(folder: Path) -> list[str]:
    """Write the report, and the candidates for screening, into a snowball that is yet to be published.

    Returns warnings.
    """
    ranking = read_ranking(folder, scratch=folder)
    with ranked_works(ranking, ranking.order, folder) as works, ThreadPoolExecutor(1) as beside:
        screening = beside.submit(write_ris, works.candidates(), folder / SCREENING)
        write_csv(works.candidates(), folder / CANDIDATES)
        write_report(works, folder / REPORT)
        screening.result()
    if parts := list(ris_parts(folder / SCREENING)):
        return [f"The candidates fill {len(parts)} RIS files, from {parts[0].name} on. Import all of them."]
    return []
