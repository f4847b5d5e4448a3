"""convert and verify_convert over whole datasets."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from snapshot_assets.convert.file import convert_file, needs_converting
from snapshot_assets.convert.outcome import FileOutcome
from snapshot_assets.convert.schema import declared_columns, leaves
from snapshot_assets.convert.verify import verify_file
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import require_space
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.progress import log
from snapshot_assets.core.settings import parse_size
from snapshot_assets.mirror.convert_reports import (
    ConvertReport,
    DatasetTally,
    VerifyReport,
    ignored_files,
    other_sizes,
)
from snapshot_assets.mirror.pool import run_files
from snapshot_assets.mirror.profiles import Profile, load_profile
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile, refuse_shared_outputs
from snapshot_assets.state.datasets import read_record
from snapshot_assets.state.receipts import retire
from snapshot_assets.state.shrink import guard_shrink
from snapshot_assets.state.survey import DatasetState, FileState, State, survey

PARQUET_PER_RAW_BYTE = 0.6
"""A low estimate, so that only a job that plainly will not fit is refused."""


def convert(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    profile: str = "auto",
    performance_config: StrPath | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
    input_files: Iterable[StrPath] = (),
    split_size: int | str = 0,
    auto_repair: bool = True,
    source_format: str | None = None,
    accept_shrink: bool = False,
) -> ConvertReport:
    """Convert each raw file that has no sound Parquet. Files that fail are in the report's `problems`."""
    started, root, split = time.perf_counter(), Root.at(root_dir), parse_size(split_size)
    plan = load_profile(profile, performance_config, workers, max_memory_mb)
    states = survey(root, datasets, source_format)
    refuse_split_clashes(states, split)
    guard_shrink(states, accept_shrink)
    named = [_named_file(root, states, Path(path).expanduser()) for path in input_files]
    files = list({file.source: file for file in named}.values()) or [
        f for state in states for f in state.files
    ]
    todo = [file for file in files if needs_converting(file, split)]
    held = [file for file in todo if not (auto_repair or named) and _is_flagged(root, file)]
    todo = [file for file in todo if file not in held]
    require_room(root, todo)
    departed = [] if named else [receipt for state in states for receipt in state.departed]
    for receipt in departed:
        retire(root, receipt.dataset, receipt.path)
    for state in states:
        log_plan(plan, state.name, [file.source for file in todo if file.source.dataset == state.name])
    task = partial(_convert_one, root, {state.name: state.layout for state in states}, split)
    outcomes = list(run_files(plan, [file.source for file in todo], task, label="Converting"))
    tally = _tally(files, outcomes, started)
    report = ConvertReport(
        **tally,
        repaired=tuple(
            file.source.name
            for file in todo
            if file.state is State.FAILED and file.source.name not in tally["failed_files"]
        ),
        retired=tuple(receipt.name for receipt in departed),
        warnings=(
            *(
                f"{file.source.name} is left as it is, since auto-repair is off: {file.reason}"
                for file in held
            ),
            *conversion_warnings(states, outcomes),
        ),
    )
    if todo or departed:
        report.save(root, "convert")
    return report


def verify_convert(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    deep: bool = False,
    profile: str = "auto",
    performance_config: StrPath | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
) -> VerifyReport:
    """Read every converted file back and hold it against its source. `deep` compares every record."""
    started, root = time.perf_counter(), Root.at(root_dir)
    plan = load_profile(profile, performance_config, workers, max_memory_mb)
    states = survey(root, datasets)
    files = [file for state in states for file in state.files]
    task = partial(_verify_one, root, {state.name: state.layout for state in states}, deep)
    outcomes = list(run_files(plan, [file.source for file in files], task, label="Verifying"))
    shallow = sum(deep and file.receipt is not None and not file.has_raw for file in files)
    warnings = (
        [f"{shallow:,} files have no raw file here, so only their samples were compared."] if shallow else []
    )
    report = VerifyReport(**_tally(files, outcomes, started), deep=deep, warnings=tuple(warnings))
    report.save(root, "verify_convert")
    return report


def _convert_one(
    root: Root, layouts: dict[str, Layout], split: int, source: SourceFile, memory_mb: int
) -> FileOutcome:
    return convert_file(root, source, layouts[source.dataset], memory_mb=memory_mb, split_size=split)


def _verify_one(
    root: Root, layouts: dict[str, Layout], deep: bool, source: SourceFile, memory_mb: int
) -> FileOutcome:
    return verify_file(root, source, layouts[source.dataset], deep=deep)


def _tally(files: Sequence[FileState], outcomes: Sequence[FileOutcome], started: float) -> dict[str, Any]:
    failures = sorted((outcome.source.name, outcome.problem) for outcome in outcomes if outcome.problem)
    counts = Counter(file.source.dataset for file in files)
    return {
        "datasets": tuple(DatasetTally.of(name, count, outcomes) for name, count in counts.items()),
        "failed_files": tuple(name for name, _ in failures),
        "problems": tuple(problem for _, problem in failures),
        "seconds": round(time.perf_counter() - started, 2),
    }


def conversion_warnings(states: Iterable[DatasetState], outcomes: Sequence[FileOutcome]) -> Iterator[str]:
    """What a user should know after converting. `states` is the survey from before."""
    for state in states:
        yield from ignored_files(state)
        yield from DatasetTally.of(state.name, len(state.files), outcomes).oddities()
        if state.name == "works" and not state.record and (record := read_record(state.root, state.name)):
            declared = dict(leaves(declared_columns(state.name)))
            if new := [pointer for pointer, _ in leaves(record.columns) if pointer not in declared]:
                yield (
                    f"works: schema drift. New fields in the newest files got columns ({len(new)}): "
                    f"{', '.join(new[:8])}. `schema` lists every column."
                )
        yield from other_sizes(state, outcomes)


def _is_flagged(root: Root, file: FileState) -> bool:
    """Whether the file has Parquet that failed verification."""
    outputs = file.receipt.outputs if file.receipt and file.state is State.FAILED else ()
    return any((root.parquet / file.source.dataset / output.path).exists() for output in outputs)


def _named_file(root: Root, states: Sequence[DatasetState], path: Path) -> FileState:
    """A path as the shell sees it, or one that counts from the root or any folder down to the dataset's."""
    files = [file for state in states for file in state.files]
    if path.is_file():
        found = [
            file for file in files if file.raw.name == path.name and file.has_raw and file.raw.samefile(path)
        ]
    else:
        found = [file for file in files if file.raw.parts[-len(path.parts) :] == path.parts]
    if len(found) > 1:
        raise InputError(
            f"--input-file {path} could be {found[0].source.name} or {found[1].source.name}. "
            "Give more of its path."
        )
    if not found:
        raise InputError(
            f"--input-file {path} is not a raw file of {', '.join(state.name for state in states)} "
            f"in {root}. Where there is a manifest, only its files count."
        )
    return found[0]


def refuse_split_clashes(states: Iterable[DatasetState], split_size: int) -> None:
    for state in states:
        refuse_shared_outputs((file.source for file in state.files), split_size)


def require_room(root: Root, files: Iterable[FileState]) -> None:
    sizes = [(file.source.size, file.receipt.size if file.receipt else 0) for file in files if file.has_raw]
    if sizes:
        growth = sum(max(0, PARQUET_PER_RAW_BYTE * raw - replaced) for raw, replaced in sizes)
        largest = PARQUET_PER_RAW_BYTE * max(raw for raw, _ in sizes)
        require_space(root.parquet, int(max(growth, largest)), f"Converting {len(sizes):,} files")


def log_plan(profile: Profile, dataset: str, sources: Iterable[SourceFile]) -> None:
    counts = Counter(profile.stratum_of(source.size) for source in sources)
    strata = [stratum for stratum in reversed(profile.strata) if counts[stratum]]
    prefix = f"[convert] dataset={dataset}"
    log.info(f"{prefix} profile={profile.name} strata={len(strata)} flat={str(profile.flat).lower()}")
    for number, stratum in enumerate(strata, 1):
        log.info(
            f"{prefix} stratum {number}/{len(strata)}: files={counts[stratum]} "
            f"workers={stratum.workers} per_worker_mb={stratum.per_worker_mb}"
        )
