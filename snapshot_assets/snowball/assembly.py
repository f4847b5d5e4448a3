"""The nodes stage: resolve the keypapers, walk, and write everything but the edges."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import Ints, among, joined
from snapshot_assets.core.identifiers import work_url
from snapshot_assets.core.progress import phase
from snapshot_assets.core.text import printable
from snapshot_assets.index.keys import work_urls
from snapshot_assets.references.matching import works_of
from snapshot_assets.snowball import keypapers, layout
from snapshot_assets.snowball.account import Indirect
from snapshot_assets.snowball.gaps import KeypaperLinks, write_gaps
from snapshot_assets.snowball.history import History
from snapshot_assets.snowball.inputs import Inputs
from snapshot_assets.snowball.nodes import Records, node_columns, write_nodes
from snapshot_assets.snowball.outcomes import count_entries, write_outcomes
from snapshot_assets.snowball.provenance import Provenance, Question
from snapshot_assets.snowball.source import Ids, WorkSource
from snapshot_assets.snowball.walk import REASONS, Nodes, Walk, walk

if TYPE_CHECKING:
    from snapshot_assets.snowball.api.abstracts import FetchedAbstracts

NO_ABSTRACTS = "This mirror keeps no abstracts, so the works have none, and are ranked without them."


def assemble(
    folder: Path,
    source: WorkSource,
    inputs: Inputs,
    question: Question,
    started_at: datetime,
    abstracts: "FetchedAbstracts | None" = None,
) -> None:
    options, given, screened, history = inputs
    records = _records(source, question, abstracts)
    columns = node_columns(records.schema, options.select)
    with phase("Finding keypapers"):
        matches = keypapers.resolve(given.entries, source)
    found = works_of(matches)
    if not len(found):
        raise keypapers.none_found(matches, options, str(question.snapshot or question.endpoint))
    with phase("Following citations"):
        walked = walk(source, found, options, screened, history)
    if abstracts:
        abstracts.fetch(_best_first(source, walked))
    papers, raw_links, cut_lists = write_nodes(folder, source, walked, columns, records)
    identities = {number: paper.identity for number, paper in papers.items()}
    write_outcomes(folder / layout.KEYPAPERS, matches, identities)
    gaps = write_gaps(folder, papers, cut_lists, walked, options)
    # Readers take a search that names exclusions, and lacks their file, for a damaged copy.
    screened.write(
        folder, walked.excluded, bool(options.exclude) or any(i.exclude for i in history.iterations)
    )
    earlier, continuing = history.write(folder, found, options)
    if walked.indirect:
        pq.write_table(walked.indirect.links, folder / layout.INDIRECT, compression="zstd")
    if options.keep_intermediates:
        _write_walk(folder / layout.INTERMEDIATES, walked.nodes)
    flags = source.facts(walked.nodes.ids)["is_retracted"]
    retracted, checked = flags.fill_null(False).to_numpy(), flags.null_count < len(flags)
    lacks_abstracts = "abstract" not in records.schema.names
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
        indirect_found=walked.indirect.counts if walked.indirect else Indirect(),
        met_before=walked.met_before,
        retracted=tuple(work_urls(walked.nodes.ids[retracted]).to_pylist()) if checked else None,
        retracted_candidates=int((retracted & walked.nodes.candidates).sum()) if checked else None,
        lacks_abstracts=lacks_abstracts,
        stopped=walked.stopped,
        earlier=earlier,
        warnings=(
            *_retraction_warnings(papers, walked.nodes.ids[retracted], history),
            *source.warnings,
            *[NO_ABSTRACTS] * lacks_abstracts,
            *(abstracts.warnings if abstracts else ()),
            *continuing,
            *given.warnings,
            *keypapers.entry_warnings(matches, identities),
            *gaps,
            *walked.warnings,
        ),
    ).write(folder)


def _records(source: WorkSource, question: Question, abstracts: "FetchedAbstracts | None") -> Records:
    if not abstracts:
        return Records(source.schema, source.records, question.labels)

    def widened(works: Ids, columns: Sequence[str]) -> Iterator[pa.Table]:
        return abstracts.added_to(source.records(works, [c for c in columns if c in source.schema.names]))

    return Records(abstracts.schema, widened, question.labels)


def _best_first(source: WorkSource, walked: Walk) -> Ints:
    """The keypapers, whose text the ranking compares with, and then the candidates by their direct links."""
    candidates = walked.nodes.ids[walked.nodes.candidates]
    cited = (links.target for links in source.links_from(walked.keypapers))
    linked = joined([*cited, *(links.source for links in source.links_to(walked.expansions[0].citers_of))])
    links = np.bincount(candidates.searchsorted(linked[among(linked, candidates)]), minlength=len(candidates))
    return joined([walked.keypapers, candidates[np.argsort(-links, kind="stable")]])


def _retraction_warnings(
    papers: Mapping[int, KeypaperLinks], retracted: Ids, history: History
) -> Iterator[str]:
    for number in filter(papers.__contains__, retracted.tolist()):
        title = printable(papers[number].identity.title or "no title")
        if sound := history.sound_since(number):
            since = f"since {sound:%Y-%m-%d}"
            yield f"The included study W{number} has been retracted or withdrawn {since}: {title}"
        else:
            yield f"The keypaper W{number} is retracted or withdrawn: {title}"


def _write_walk(folder: Path, nodes: Nodes) -> None:
    columns = {
        "id": work_urls(nodes.ids),
        "relation": pa.array(layout.RELATIONS).take(nodes.relation),
        "round": nodes.round,
        "excluded_by": pa.array(REASONS).take(nodes.reason),
    }
    folder.mkdir()
    pq.write_table(pa.table(columns), folder / "walk.parquet")
