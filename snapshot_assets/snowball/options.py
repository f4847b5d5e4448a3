"""The one list of a search's options. Flags, run config, provenance and resuming all derive from it."""

import difflib
import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, inspect

from snapshot_assets.core.duck import DuckDBConfig
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import option
from snapshot_assets.references.arguments import files_matching, names_a_file
from snapshot_assets.references.entry import Entry, entry_from_text

PUBLIC_ENDPOINT = "https://api.openalex.org"
PUBLIC_KEY_VARIABLE, OTHER_KEY_VARIABLE = "OPENALEX_API_KEY", "OPENALEX_ENDPOINT_KEY"
DUCKDB_VARIABLE = "SNAPSHOT_ASSETS_DUCKDB"
MOST_FILTER_VALUES = 100

Direction = Literal["citing", "cited", "both"]
CorpusName = Literal["all", "core"]
Year = Annotated[int, Meta(ge=1, le=9999)]
Count = Annotated[int, Meta(ge=0)]
Texts = tuple[str, ...]

_COMMON_TYPES = (
    "article book book-chapter database dataset dissertation editorial erratum letter other paratext "
    "peer-review preprint reference-entry report retraction review standard supplementary-materials"
)
"""OpenAlex adds types, so only a near miss of one of these is refused."""
_LIBRARY_CODES = (
    "eng:en ger:de deu:de fre:fr fra:fr spa:es por:pt ita:it "
    "dut:nl nld:nl rus:ru chi:zh zho:zh jpn:ja kor:ko pol:pl"
)
_LIBRARY_LANGUAGES = dict(pair.split(":") for pair in _LIBRARY_CODES.split())
"""The codes that PubMed and library catalogues use, and OpenAlex's."""
_WORD_LISTS = ("select", "types", "languages")


def _help(text: str, path: Literal["file", "folder", "either"] | None = None) -> Meta:
    return Meta(description=text, extra={"path": path})


class Filters(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that keep works from the reviewer."""

    from_year: Annotated[Year | None, _help("Exclude works published before this year.")] = None
    to_year: Annotated[Year | None, _help("Exclude works published after this year.")] = None
    types: Annotated[Texts, _help("Keep only these types, such as article,review.")] = ()
    languages: Annotated[Texts, _help("Keep only these languages, such as en,de.")] = ()
    exclude_retracted: Annotated[bool, _help("Exclude retracted and withdrawn works.")] = False


class SearchSettings(Filters, frozen=True, kw_only=True):
    """The options that shape the result. Provenance stores them, and a resumed search must repeat them."""

    direction: Annotated[Direction, _help("Works that cite the keypapers, that they cite, or both.")] = "both"
    corpus: Annotated[CorpusName, _help("core leaves out OpenAlex's expansion works.")] = "all"
    rounds: Annotated[int, Meta(ge=1, le=100), _help("Expand what each round finds again.")] = 1
    indirect: Annotated[
        Count, _help("Add this many works that are co-cited with the keypapers or share their references.")
    ] = 0
    max_results: Annotated[Count | None, _help("Follow no citers of a work that has more than this.")] = None
    select: Annotated[
        Texts, _help("The columns to keep: screening, or such as title,doi. Default: all.")
    ] = ()
    fetch_abstracts: Annotated[
        bool, _help("Where the mirror keeps no abstracts, fetch those of the candidates from the API.")
    ] = False

    @property
    def settings(self) -> dict[str, Any]:
        """As keywords for `sa.snowball`."""
        return {name: getattr(self, name) for name in SearchSettings.__struct_fields__}


class Options(SearchSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every option of a search. Build one with `Options.of`, which checks it."""

    keypapers: Annotated[tuple[str | Entry, ...], _help("OpenAlex IDs, DOIs, PMIDs, titles and files.")] = ()
    keypapers_files: Annotated[
        Texts, _help("Reference files: RIS, BibTeX, a table, a plain list and more.", "file")
    ] = ()
    output: Annotated[str, _help("The folder to write.", "folder")]
    snapshot: Annotated[
        str | None, _help("Search this mirror, offline. Without it, the search asks the API.", "folder")
    ] = None
    release: Annotated[str | None, _help("A release that the mirror keeps. Default: the current one.")] = None
    endpoint: Annotated[str, _help("The API to ask.")] = PUBLIC_ENDPOINT
    exclude: Annotated[
        tuple[str | Entry, ...],
        _help("Reference files or earlier snowballs with works that were screened already.", "either"),
    ] = ()
    continue_from: Annotated[
        str | None,
        _help(
            "The review's last iteration, whose keypapers, settings and exclusions this one takes.", "folder"
        ),
    ] = None
    decisions: Annotated[
        Texts,
        _help("Screening decisions on the earlier iterations. Included works become keypapers.", "file"),
    ] = ()
    reset_filters: Annotated[bool, _help("Take none of the last iteration's filters.")] = False
    max_nodes: Annotated[int, Meta(ge=1), _help("Refuse a round that would add more works.")] = 1_000_000
    review: Annotated[bool, _help("Write the report and the screening files.")] = True
    resume: Annotated[bool, _help("Finish the search that the output holds.")] = False
    overwrite: Annotated[bool, _help("Replace the search that the output holds.")] = False
    keep_intermediates: Annotated[bool, _help("Keep the walk and the API's pages in the output.")] = False
    workers: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None, _help("Files read, or requests made, at once.")
    ] = None
    chunk_limit: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_FILTER_VALUES)] | None,
        _help("IDs in one request. Default: derived from the workers."),
    ] = None
    duckdb_config: Annotated[
        DuckDBConfig, _help(f"NAME=VALUE, for {', '.join(DuckDBConfig.__struct_fields__)}.")
    ] = DuckDBConfig()

    given: Texts = ()
    """The names of the options that the caller set."""

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Options from keywords. None or an empty list leaves one unset, and a list may be one value."""
        from snapshot_assets.index.release import root_of

        known = {one.name: one for one in described()}
        if unknown := given.keys() - known.keys():
            raise InputError(f"A search has no option `{min(unknown)}`. Its options are {', '.join(known)}.")
        given |= _files_apart(given)
        fields = {name: known[name].cleaned(value) for name, value in given.items() if value is not None}
        fields = {name: value for name, value in fields.items() if value != []}
        fields["given"] = list(fields)
        fields["duckdb_config"] = duckdb_settings(fields.get("duckdb_config"))
        if "snapshot" in fields:
            fields["snapshot"] = str(root_of(fields["snapshot"]))
        try:
            options = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            cause, _, place = str(error).partition(" - at `$.")
            name = option(place.rstrip("`").partition("[")[0]) if place else "The search's options"
            raise InputError(f"{name}: {cause}.") from None
        options._check()
        return options

    @property
    def excluded_paths(self) -> list[str]:
        return [path for path in self.exclude if isinstance(path, str)]

    def _check(self) -> None:
        if self.decisions and not self.continue_from:
            raise InputError(
                f"{option('decisions')} are about an earlier search. "
                f"Name its folder with {option('continue_from')}."
            )
        if self.indirect > self.max_nodes:
            raise InputError(
                f"{option('indirect')} is above {option('max_nodes')}. Lower one or raise the other."
            )
        if self.from_year is not None and self.to_year is not None and self.from_year > self.to_year:
            first, last = option("from_year", self.from_year), option("to_year", self.to_year)
            raise InputError(f"{first} is after {last}. Swap them.")
        for name in ("from_year", "to_year"):
            if (year := getattr(self, name)) is not None and year < 1000:
                raise InputError(f"{option(name)} takes four digits, such as 2015, and not {year}.")
        for kind in self.types:
            meant = difflib.get_close_matches(kind, _COMMON_TYPES.split(), n=1, cutoff=0.8)
            if meant not in ([], [kind]):
                raise InputError(
                    f"{option('types')}: OpenAlex has no type {kind!r}. Did you mean {meant[0]}?"
                )
        for language in self.languages:
            name = option("languages")
            if code := _LIBRARY_LANGUAGES.get(language):
                raise InputError(f"{name}: OpenAlex has no code {language!r}. Did you mean {code}?")
            if not (language.isalpha() and len(language) <= 3):
                raise InputError(f"{name} takes ISO 639 codes such as en or de, and not {language!r}.")
        try:
            address = urlsplit(self.endpoint)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if not usable:
            name = option("endpoint")
            raise InputError(f"{name} must be an http or https address, such as {PUBLIC_ENDPOINT}.")


class Option(NamedTuple):
    """A field of `Options`, in the terms that a front end needs to offer it."""

    name: str
    kind: type[str] | type[int] | type[bool]
    many: bool
    choices: Texts
    least: int | None
    most: int | None
    path: Literal["file", "folder", "either"] | None
    default: Any
    help: str

    def cleaned(self, value: Any) -> Any:
        """A list where it takes many, lower-case words, and absolute paths."""
        if self.name == "duckdb_config":
            return value or []
        if not self.many:
            return _absolute(value) if self.path else str(value) if self.name == "release" else value
        values = [
            item if isinstance(item, Entry) else str(item) for item in listed(value) if item is not None
        ]
        if self.name in _WORD_LISTS:
            words = (word.strip().lower() for text in values for word in str(text).split(","))
            return list(dict.fromkeys(filter(None, words)))
        return [
            one
            for item in values
            for one in (files_matching(item) if self.path and isinstance(item, str) else [item])
        ]


@cache
def described() -> tuple[Option, ...]:
    """Every option: the inputs first, then the settings, then how to run."""
    kind = inspect.type_info(Options)
    assert isinstance(kind, inspect.StructType)
    found = [
        _describe(field, field.type) for field in kind.fields if isinstance(field.type, inspect.Metadata)
    ]
    return tuple(
        sorted(found, key=lambda one: not (one.path or one.name in ("keypapers", "release", "endpoint")))
    )


def _describe(field: inspect.Field, notes: inspect.Metadata) -> Option:
    kind = notes.type.types[0] if isinstance(notes.type, inspect.UnionType) else notes.type
    kinds: dict[type, type[int] | type[bool]] = {inspect.IntType: int, inspect.BoolType: bool}
    many = isinstance(kind, inspect.VarTupleType | inspect.StructType)
    return Option(
        name=field.name,
        kind=kinds.get(type(kind), str),
        many=many,
        choices=getattr(kind, "values", ()),
        least=getattr(kind, "ge", None),
        most=getattr(kind, "le", None),
        path=(notes.extra or {})["path"],
        default=None if field.required or many else field.default,
        help=(notes.extra_json_schema or {})["description"],
    )


def duckdb_settings(given: "Mapping[str, Any] | DuckDBConfig | Iterable[str] | None") -> DuckDBConfig:
    """Field by field: the argument (a mapping or `name=value` texts), the environment, the default."""
    if given is not None and not isinstance(given, Mapping | DuckDBConfig):
        given = _pairs(listed(given))
    return DuckDBConfig.resolve(given, _pairs(os.environ.get(DUCKDB_VARIABLE, "").split(",")))


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Entry) else [value]


def _files_apart(given: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Keypapers and exclusions may each be given as text, as entries and as files."""
    keypapers, files, exclude = (
        [one for one in listed(given.get(name)) if one is not None]
        for name in ("keypapers", "keypapers_files", "exclude")
    )
    typed: list[Any] = []
    named: list[Any] = []
    for one in keypapers:
        is_file = isinstance(one, os.PathLike) or (isinstance(one, str) and names_a_file(one))
        (named if is_file else typed).append(one)
    for at, one in enumerate(exclude):
        entry = entry_from_text(str(one)) if isinstance(one, str | int) else None
        if entry and entry.has_identifier and not os.path.exists(str(one)):  # noqa: PTH110
            exclude[at] = entry
    return {"keypapers": typed, "keypapers_files": named + files, "exclude": exclude}


def _pairs(texts: Iterable[str]) -> dict[str, str]:
    parts = (text.partition("=") for text in texts if text.strip())
    return {name.strip(): value.strip() for name, _, value in parts}


def _absolute(path: Any) -> str:
    return str(Path(path).expanduser().absolute())
