"""Reads a review's files and looks its keypapers up, in a worker, before anything is searched."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from msgspec.structs import replace

from snapshot_assets.core.errors import InputError, LimitError, SnapshotError
from snapshot_assets.core.files import write_json
from snapshot_assets.core.progress import phase
from snapshot_assets.core.remedies import option
from snapshot_assets.hosting.keypaper_check import Check, Correction, EntryWorks, Keypaper
from snapshot_assets.hosting.records import Key
from snapshot_assets.hosting.source import SearchSource, stop_for
from snapshot_assets.hosting.store import ReviewStore
from snapshot_assets.hosting.typed_options import options_of
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.read import read_references
from snapshot_assets.references.same_study import titles_differ
from snapshot_assets.snowball.keypapers import Keypapers, read_file
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.outcomes import Outcome
from snapshot_assets.snowball.preview import check_keypapers, estimate

MOST_KEYPAPERS = 10_000
LEAST_MB = 300
MEMORY_PER_BYTE_READ = 8
NO_KEYPAPERS = "Choose a file of your studies, or paste some."


class EntryChange(NamedTuple):
    token: str
    action: str
    """`drop`, `undo`, `choose` (the work whose ID is `text`) or `correct` (to the reference in `text`)."""
    text: str = ""


def read_check(store: ReviewStore, review: str) -> Check:
    path = store.check_file(review)
    return store.read(path, Check) if path.exists() else Check()


def memory_mb(store: ReviewStore, review: str) -> int:
    paths = (store.upload_path(review, upload) for upload in store.review(review).uploads)
    return LEAST_MB + (
        sum(path.stat().st_size for path in paths if path.exists()) * MEMORY_PER_BYTE_READ >> 20
    )


def check(store: ReviewStore, source: SearchSource, review: str) -> dict[str, Any]:
    """Refuse every field that cannot be used, or else store what each entry matches."""
    _, refusals = options_of(store.review(review).settings)
    entries: list[Entry] = []
    screened, unusable = 0, []
    with phase("Reading your files"):
        for upload in store.review(review).uploads:
            try:
                read = read_file(store.upload_path(review, upload), check_decisions=upload.field != "exclude")
            except (InputError, LimitError) as error:
                refusals.setdefault(upload.field, []).append(str(error))
                unusable.append(upload.token)
            else:
                screened += len(read) * (upload.field == "exclude")
                entries += read if upload.field == "keypapers_files" else ()
        try:
            entries += _read_text(store.pasted_file(review))
        except (InputError, LimitError) as error:
            refusals["pasted"] = [str(error)]
    if len(entries) > MOST_KEYPAPERS:
        refusals.setdefault("keypapers_files", []).append(
            f"These are {len(entries):,} entries, and this page searches from up to {MOST_KEYPAPERS:,}. "
            f"If they are the records that you screened, give them under {option('exclude')}."
        )
    if not entries and not refusals.keys() & {"keypapers_files", "pasted"}:
        refusals["keypapers_files"] = [NO_KEYPAPERS]
    if refusals:
        return {"status": "draft", "refusals": refusals, "unusable": tuple(unusable)}

    given = Keypapers.read(Options.of(output=".", keypapers=entries))
    if not given.entries:
        return {"status": "draft", "refusals": {"keypapers_files": given.warnings}}
    try:
        found, credits_left = _look_up(store, source, review, given.entries)
    except SnapshotError as error:
        return {"status": "stopped", "stop": stop_for(error)}
    earlier = {keypaper.token: keypaper for keypaper in read_check(store, review).keypapers}
    keypapers = tuple(
        replace(earlier.get(token) or Keypaper(token=token, given=entry, first_found=now), first_found=now)
        for token, entry, now in zip(_tokens(given.entries), given.entries, found, strict=True)
    )
    checked = Check(
        keypapers=keypapers, screened=screened, credits_left=credits_left, warnings=tuple(given.warnings)
    )
    return {"status": "checked", "is_checked": True, "expected_works": _store(store, source, review, checked)}


def correct(store: ReviewStore, source: SearchSource, review: str, change: EntryChange) -> int:
    """Change one entry. Returns how many works the search is now expected to find."""
    checked = read_check(store, review)
    keypapers = {keypaper.token: keypaper for keypaper in checked.keypapers}
    if (keypaper := keypapers.get(change.token)) is None:
        raise InputError("That entry is no longer in the review. Reload the page.")
    match change.action:
        case "drop":
            keypaper = replace(keypaper, dropped=True)
        case "undo":
            keypaper = replace(
                keypaper, dropped=False, correction=keypaper.correction if keypaper.dropped else None
            )
        case "choose":
            keypaper = replace(keypaper, correction=_chosen(keypaper, change.text))
        case _:
            keypaper = replace(keypaper, correction=_corrected(store, source, review, change.text))
    keypapers[change.token] = keypaper
    return _store(store, source, review, replace(checked, keypapers=tuple(keypapers.values())))


def _chosen(keypaper: Keypaper, work_id: str) -> Correction:
    for work in (*keypaper.found.works, *keypaper.found.choices):
        if work.id == work_id:
            entry = keypaper.entry._replace(openalex_id=work.id)
            return Correction("You chose this work.", entry, EntryWorks(works=(work,)))
    raise InputError("That work is no longer among those offered. Reload the page.")


def _corrected(store: ReviewStore, source: SearchSource, review: str, typed: str) -> Correction:
    if not typed:
        raise InputError("Type its DOI, its PubMed ID, its OpenAlex ID or its full reference.")
    with store.temporary_folder() as folder:
        (path := folder / "typed.txt").write_text(typed, "utf-8")
        entry, *others = _read_text(path)
    if others:
        raise InputError("These are several references. Give only the one that this entry stands for.")
    (found,), _ = _look_up(store, source, review, [entry])
    if not found.works and not found.choices:
        raise InputError(f"{found.explanation} The entry is as it was.")
    return Correction(typed, entry, found)


def _read_text(path: Path) -> list[Entry]:
    """The references that were typed or pasted, and so have no file's name for a message to give."""
    try:
        return read_references(path) if path.stat().st_size else []
    except (InputError, LimitError) as error:
        raise InputError(str(error).replace(str(path), "This text")) from None


def _tokens(entries: Sequence[Entry]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for entry in entries:
        digest = xxhash.xxh3_64_hexdigest(ascii(entry[:5]).encode())
        seen[digest] += 1
        yield f"{digest}-{seen[digest]}"


def _store(store: ReviewStore, source: SearchSource, review: str, checked: Check) -> int:
    """Save the check with the size and cost of its search. Returns the size."""
    options = Options.of(output=".", **options_of(store.review(review).settings)[0])
    expected = estimate(
        checked.works,
        direction=options.direction,
        indirect=options.indirect,
        max_results=options.max_results,
        online=not source.root_dir,
    )
    credits = None if source.root_dir else expected.credits
    write_json(store.check_file(review), replace(checked, expected_works=expected.works, credits=credits))
    return expected.works


def _look_up(
    store: ReviewStore, source: SearchSource, review: str, entries: Sequence[Entry]
) -> tuple[list[EntryWorks], int | None]:
    """What each entry matches, and the credits that are left. The search reuses what the API answered."""
    checked = check_keypapers(entries, output=store.search_folder(Key(review, 1)), **source.arguments())
    found = [
        EntryWorks(
            works=one.works,
            choices=one.possible,
            by_title=one.matched_by == "title",
            other_title=one.matched_by != "title"
            and any(titles_differ(one.entry.title, w.title) for w in one.works),
            explanation=Outcome(one.entry.input, one.status, reason=one.reason).explanation,
        )
        for one in checked.entries
    ]
    return found, checked.credits_left
