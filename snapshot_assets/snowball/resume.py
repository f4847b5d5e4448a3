"""Which search a folder holds, whether a new call may go on with it, and how to ask for that."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import xxhash

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.progress import log
from snapshot_assets.core.remedies import SHELL, current_wording, option
from snapshot_assets.core.text import command_line, public_url
from snapshot_assets.references.entry import Entry
from snapshot_assets.snowball.inputs import Inputs
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.provenance import Provenance, Question
from snapshot_assets.snowball.workspace import SearchRun, Workspace

MOST_REPEATED_KEYPAPERS = 50
_DIGESTS = ("keypapers", "exclude", "index", "continue_from or decisions")


def describe_run(inputs: Inputs, question: Question) -> SearchRun:
    options, entries, history, settings = (
        inputs.options,
        inputs.keypapers.entries,
        inputs.history,
        question.settings,
    )
    so_far = [one.created_at for one in history.iterations], history.works["decision"].to_pylist()
    search = {
        "keypapers": _digest_of_set(entries),
        "snapshot": question.snapshot,
        "endpoint": question.endpoint,
        "release": question.release,
        "index": question.index_fingerprint,
        **{name: sorted(value) if isinstance(value, tuple) else value for name, value in settings.items()},
        "exclude": _digest_of_set(inputs.screened.entries),
        "continue_from or decisions": _digest(so_far) if history.iterations else None,
    }
    return SearchRun(
        started_at=datetime.now(UTC),
        search=search,
        entries=_digest(entries),
        workers=options.workers,
        chunk_limit=options.chunk_limit,
    )


def release_begun_with(options: Options) -> str | None:
    """The release of the search in the output, if this call would go on with that search."""
    space = Workspace(Path(options.output))
    if not space.output.is_dir() or (options.overwrite and not options.resume):
        return None
    published = space.published() if options.resume and not options.overwrite else None
    run = space.unfinished() or (published.run if published else None)
    return run.search.get("release") if run else None


def is_finished(space: Workspace, asked: SearchRun, options: Options) -> bool:
    """Whether the folder's own result is the answer: on resuming, or after a kill in the last instant."""
    published, unfinished = space.published(), space.unfinished()
    if published is None:
        return False
    same = not asked.differences(published.run) and asked.entries == published.run.entries
    if unfinished and unfinished.started_at == published.run.started_at:
        space.clear()
        if same and space.is_whole:
            return True
    elif unfinished:
        return False
    if not options.resume or options.overwrite or not space.is_whole:
        return False
    # Format 1 digested its entries otherwise, so there the same set of keypapers has to do.
    if not same and (asked.differences(published.run) or Provenance.read(space.output).format > 1):
        raise _another_search(space, asked, published.run)
    return True


def begin(space: Workspace, asked: SearchRun, options: Options) -> SearchRun:
    """The run to work on: the folder's unfinished one where it is the same search, or else a new one."""
    unfinished = space.unfinished()
    if space.occupied and not (options.overwrite or options.resume):
        raise InputError(
            f"{space.output} is not empty. Choose another {option('output')}, replace the search in it "
            f"with {option('overwrite', True)}, or finish it with {option('resume', True)}."
        )
    space.refuse_others()
    if unfinished and not asked.differences(unfinished) and (options.resume or not options.overwrite):
        log.info(f"Going on with the search begun at {unfinished.started_at:%Y-%m-%d %H:%M} UTC.")
        if asked.entries != unfinished.entries:
            space.clear_staging()
        run = msgspec.structs.replace(unfinished, entries=asked.entries, refused=False)
    elif (
        unfinished
        and not options.overwrite
        and (options.resume or (space.has_pages and not unfinished.refused))
    ):
        raise _another_search(space, asked, unfinished)
    else:
        published = space.published()
        if published and space.occupied and not options.overwrite and asked.differences(published.run):
            raise _another_search(space, asked, published.run)
        space.clear(spare_checked=unfinished is None)
        run = asked
    space.note(run)
    return run


def how_to_resume(options: Options) -> str:
    typed = [text for text in options.keypapers if isinstance(text, str)]
    if current_wording() is SHELL and len(typed) <= MOST_REPEATED_KEYPAPERS:
        advice = f"To go on, run:\n  {_command(options, typed)}"
    else:
        advice = f"To go on, run the same search with {option('resume', True)}."
    if Path(options.output).resolve().is_relative_to(Path(tempfile.gettempdir()).resolve()):
        advice += (
            "\nThe output is in a temporary folder, which the system may empty. Move it to keep the work."
        )
    return advice


def _command(options: Options, keypapers: Sequence[str]) -> str:
    values = msgspec.to_builtins(options) | {"endpoint": public_url(options.endpoint), "resume": True}
    values["exclude"] = [one.input if isinstance(one, Entry) else one for one in options.exclude]
    values["duckdb_config"] = [f"{name}={value}" for name, value in values["duckdb_config"].items()]
    names = [name for name in values if name in (*options.given, "resume") and name != "keypapers"]
    names = [name for name in names if values[name] is not False or name == "review"]
    words = [word for name in names for word in SHELL.words(name, values[name])]
    dashes = ["--"] if any(text.startswith("-") for text in keypapers) else []
    return command_line("snowball", *words, *dashes, *keypapers)


def _another_search(space: Workspace, asked: SearchRun, held: SearchRun) -> InputError:
    differences = [
        name if name in _DIGESTS else f"{name} (was {held.search.get(name)!r}, now {asked.search[name]!r})"
        for name in asked.differences(held) or ["keypapers"]
    ]
    return InputError(
        f"{space.output} holds another search, which differs in: {'; '.join(differences)}. "
        f"Resume it as it was, choose another {option('output')}, "
        f"or start again with {option('overwrite', True)}."
    )


def _digest_of_set(entries: Sequence[Entry]) -> str:
    identified = {f"{e.openalex_id} {e.doi} {e.pmid}".lower() for e in entries if e.has_identifier}
    titled = {f"{e.title} {e.year} {e.author}".lower() for e in entries if e.title and not e.has_identifier}
    return _digest(sorted(identified | titled))


def _digest(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(value).encode())
