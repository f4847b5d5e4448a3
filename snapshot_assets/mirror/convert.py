"""convert and verify_convert over whole datasets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root, StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.mirror.convert_reports import (
    ConvertReport,
    DatasetTally,
    VerifyReport,
    conversion_warnings,
)
from snapshot_assets.mirror.profiles import load_profile
from snapshot_assets.mirror.runner import Run, run
from snapshot_assets.state.causes import Cause
from snapshot_assets.state.goal import Goal, Step
from snapshot_assets.state.steps import is_held_back
from snapshot_assets.state.survey import DatasetState, FileState, State, survey


def convert(
    root_dir: StrPath,
    datasets: Iterable[str] = (),
    *,
    profile: str = "auto",
    performance_config: StrPath | None = None,
    workers: int | None = None,
    max_memory_mb: int | None = None,
    input_files: Iterable[StrPath] = (),
    columns: str | Iterable[str] | None = None,
    split_size: int | str | None = None,
    auto_repair: bool = True,
    source_format: str | None = None,
    accept_shrink: bool = False,
    prune: bool = False,
) -> ConvertReport:
    """Convert each raw file that has no sound Parquet. Files that fail are in the report's `problems`."""
    goal = Goal.of(
        root_dir,
        datasets,
        (Step.REWRITE, Step.CONVERT),
        columns=columns,
        split_size=split_size,
        source_format=source_format,
        accept_shrink=accept_shrink,
        prune=prune,
    )
    chosen = load_profile(profile, performance_config, workers, max_memory_mb)
    paths = [Path(path).expanduser() for path in input_files]
    states = survey(goal.root, goal.datasets, source_format) if paths else []
    only = frozenset(_named_file(goal.root, states, path).source for path in paths)
    goal = replace(goal, only=only, repair=auto_repair or bool(only))
    result = run(goal, chosen)
    files = [file for state in result.before for file in state.files if file.source in only or not only]
    report = ConvertReport(
        **_tally(files, result),
        repaired=tuple(
            file.source.name
            for file in files
            if file.source in result.done[Step.CONVERT]
            and (file.state is State.FAILED or file.cause in (Cause.OUTPUT_MISSING, Cause.OUTPUT_RESIZED))
        ),
        retired=tuple(result.retired),
        warnings=(
            *(
                f"{file.source.name} is left as it is, since auto-repair is off: {file.reason}"
                for file in files
                if is_held_back(file, goal)
            ),
            *conversion_warnings(result),
        ),
    )
    if result.outcomes or result.retired:
        report.save(goal.root, "convert")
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
    goal = Goal.of(root_dir, datasets, [Step.VERIFY], deep=deep, recheck=True)
    result = run(goal, load_profile(profile, performance_config, workers, max_memory_mb))
    files = [file for state in result.before for file in state.files]
    shallow = sum(deep and file.receipt is not None and not file.has_raw for file in files)
    warnings = (
        [f"{shallow:,} files have no raw file here, so only their samples were compared."] if shallow else []
    )
    report = VerifyReport(**_tally(files, result), deep=deep, warnings=tuple(warnings))
    report.save(goal.root, "verify_convert")
    return report


def _tally(files: Sequence[FileState], result: Run) -> dict[str, Any]:
    counts, outcomes = Counter(file.source.dataset for file in files), result.outcomes.values()
    return {
        "datasets": tuple(DatasetTally.of(name, count, outcomes) for name, count in counts.items()),
        "failed_files": tuple(outcome.source.name for outcome in result.failures),
        "problems": result.problems,
        "seconds": result.seconds,
    }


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
            f"{option('input_files', path)} could be {found[0].source.name} or {found[1].source.name}. "
            "Give more of its path."
        )
    if not found:
        raise InputError(
            f"{option('input_files', path)} is not a raw file of {', '.join(state.name for state in states)} "
            f"in {root}. Where there is a manifest, only its files count."
        )
    return found[0]
