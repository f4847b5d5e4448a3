"""The nodes stage: resolve the keypapers, walk, and write everything but the edges."""

from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.identifiers import work_url
from snapshot_assets.core.progress import phase
from snapshot_assets.core.text import printable
from snapshot_assets.index.keys import work_urls
from snapshot_assets.references.matching import works_of
from snapshot_assets.snowball import keypapers, layout
from snapshot_assets.snowball.gaps import Keypaper, write_gaps
from snapshot_assets.snowball.nodes import node_columns, write_nodes
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.outcomes import count_entries, write_outcomes
from snapshot_assets.snowball.provenance import Provenance, Question
from snapshot_assets.snowball.screened import Screened
from snapshot_assets.snowball.source import Ids, Source
from snapshot_assets.snowball.walk import REASONS, Nodes, walk


def assemble(
    folder: Path,
    source: Source,
    options: Options,
    *,
    question: Question,
    given: keypapers.Keypapers,
    screened: Screened,
    started_at: datetime,
) -> None:
    columns = node_columns(source.schema, options.select)
    with phase("Finding keypapers"):
        matches = keypapers.resolve(given.entries, source)
    found = works_of(matches)
    if not len(found):
        raise keypapers.none_found(matches, options, str(question.snapshot or question.endpoint))
    with phase("Following citations"):
        walked = walk(source, found, options, screened)
    papers, raw_links, cut_lists = write_nodes(folder, source, walked, columns)
    write_outcomes(folder / layout.KEYPAPERS, matches, {n: paper.identity for n, paper in papers.items()})
    gaps = write_gaps(folder, papers, cut_lists, walked, options)
    screened.write(folder, walked.excluded)
    if options.keep_intermediates:
        _write_walk(folder / layout.INTERMEDIATES, walked.nodes)
    retracted = source.facts(walked.nodes.ids)["is_retracted"].fill_null(False).to_numpy()
    Provenance(
        **msgspec.structs.asdict(question),
        created_at=started_at,
        versions={"snapshot-assets": version("snapshot-assets"), "pyarrow": pa.__version__},
        keypapers=tuple(map(work_url, found.tolist())),
        entries=count_entries(matches),
        max_nodes=options.max_nodes,
        exclude=tuple(Path(path).name for path in options.excluded_paths),
        exclusions=count_entries(walked.excluded.matches),
        without_references=tuple(work_url(n) for n, paper in sorted(papers.items()) if not paper.listed),
        per_round=walked.rounds(raw_links),
        retracted=tuple(work_urls(walked.nodes.ids[retracted]).to_pylist()),
        retracted_candidates=int((retracted & walked.nodes.candidates).sum()),
        stopped=walked.stopped,
        warnings=(
            *_retraction_warnings(papers, walked.nodes.ids[retracted]),
            *source.warnings,
            *given.warnings,
            *keypapers.entry_warnings(matches),
            *gaps,
            *walked.warnings,
        ),
    ).write(folder)


def _retraction_warnings(papers: Mapping[int, Keypaper], retracted: Ids) -> list[str]:
    return [
        f"The keypaper W{number} is retracted or withdrawn: {printable(paper.identity.title or 'no title')}"
        for number in retracted.tolist()
        if (paper := papers.get(number))
    ]


def _write_walk(folder: Path, nodes: Nodes) -> None:
    columns = {
        "id": work_urls(nodes.ids),
        "relation": pa.array(layout.RELATIONS).take(nodes.relation),
        "round": nodes.round,
        "excluded_by": pa.array(REASONS).take(nodes.reason),
    }
    folder.mkdir()
    pq.write_table(pa.table(columns), folder / "walk.parquet")
