"""What a search asks for, and how it is to be run."""

import difflib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from snapshot_assets.core.duck import DuckDBConfig, Positive
from snapshot_assets.core.errors import InputError
from snapshot_assets.index.catalog import root_of
from snapshot_assets.references.entry import Entry

PUBLIC_ENDPOINT = "https://api.openalex.org"
PUBLIC_KEY_VARIABLE, OTHER_KEY_VARIABLE = "OPENALEX_API_KEY", "OPENALEX_ENDPOINT_KEY"
DUCKDB_VARIABLE = "SNAPSHOT_ASSETS_DUCKDB"
MOST_FILTER_VALUES = 100

Direction = Literal["citing", "cited", "both"]
Year = Annotated[int, msgspec.Meta(ge=1, le=9999)]
CorpusName = Literal["all", "core"]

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
_LISTS = ("keypapers", "keypapers_files", "exclude", *_WORD_LISTS)


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Build one with `Options.of`, which checks it."""

    output: str
    keypapers: tuple[str, ...] = ()
    """OpenAlex IDs, DOIs and PMIDs, in any mix."""
    keypapers_files: tuple[str, ...] = ()
    """Reference files, whose entries follow `keypapers`."""
    snapshot: str | None = None
    """A root folder or its `parquet/`. Without one, the search goes through `endpoint`."""
    endpoint: str = PUBLIC_ENDPOINT

    direction: Direction = "both"
    corpus: CorpusName = "all"
    rounds: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1
    max_results: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """A work with more citers than this keeps its references and gets no citers."""
    max_nodes: Positive = 1_000_000
    """A round that would add more works than this is refused."""
    select: tuple[str, ...] = ()
    """The columns of the nodes, besides `id` and `referenced_works`. Default: all."""

    from_year: Year | None = None
    to_year: Year | None = None
    types: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    exclude_retracted: bool = False
    exclude: tuple[str, ...] = ()
    """Reference files and earlier snowball folders that hold what has been screened already."""

    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None
    chunk_limit: Annotated[int, msgspec.Meta(ge=1, le=MOST_FILTER_VALUES)] | None = None
    """Identifiers in one request to the API. Default: derived from `workers`."""
    resume: bool = False
    overwrite: bool = False
    keep_intermediates: bool = False
    duckdb_config: DuckDBConfig = DuckDBConfig()

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Options from keywords. None means the default, and a list may be one value or any iterable."""
        fields = {name: value for name, value in given.items() if value is not None}
        for name in fields.keys() & _LISTS:
            fields[name] = [_text(value) for value in listed(fields[name])]
        for name in fields.keys() & _WORD_LISTS:
            words = (word.strip().lower() for value in fields[name] for word in value.split(","))
            fields[name] = list(dict.fromkeys(filter(None, words)))
        for name in fields.keys() & {"keypapers_files", "exclude"}:
            fields[name] = [_absolute(path) for path in fields[name]]
        if "output" in fields:
            fields["output"] = _absolute(fields["output"])
        if "snapshot" in fields:
            fields["snapshot"] = str(root_of(fields["snapshot"]))
        fields["duckdb_config"] = duckdb_settings(fields.get("duckdb_config"))
        try:
            options = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            hint = f" The options are {', '.join(cls.__struct_fields__)}." if "unknown" in str(error) else ""
            raise InputError(f"Snowball options: {str(error).replace('$.', '')}.{hint}") from None
        options._check()
        return options

    def _check(self) -> None:
        if self.from_year is not None and self.to_year is not None and self.from_year > self.to_year:
            raise InputError(f"--from-year {self.from_year} is after --to-year {self.to_year}. Swap them.")
        for year in (self.from_year, self.to_year):
            if year is not None and year < 1000:
                raise InputError(f"--from-year and --to-year take four digits, such as 2015, and not {year}.")
        for kind in self.types:
            meant = difflib.get_close_matches(kind, _COMMON_TYPES.split(), n=1, cutoff=0.8)
            if meant not in ([], [kind]):
                raise InputError(f"--type: OpenAlex has no type {kind!r}. Did you mean {meant[0]}?")
        for language in self.languages:
            if code := _LIBRARY_LANGUAGES.get(language):
                raise InputError(f"--language: OpenAlex has no code {language!r}. Did you mean {code}?")
            if not (language.isalpha() and len(language) <= 3):
                raise InputError(f"--language takes ISO 639 codes such as en or de, and not {language!r}.")
        try:
            address = urlsplit(self.endpoint)
            usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError(f"--endpoint must be an http or https address, such as {PUBLIC_ENDPOINT}.")


def duckdb_settings(given: "Mapping[str, Any] | DuckDBConfig | Iterable[str] | None") -> DuckDBConfig:
    """Field by field: the argument (a mapping or `name=value` texts), the environment, the default."""
    if given is not None and not isinstance(given, Mapping | DuckDBConfig):
        given = _pairs(listed(given))
    return DuckDBConfig.resolve(given, _pairs(os.environ.get(DUCKDB_VARIABLE, "").split(",")))


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _pairs(texts: Iterable[str]) -> dict[str, str]:
    parts = (text.partition("=") for text in texts if text.strip())
    return {name.strip(): value.strip() for name, _, value in parts}


def _text(value: object) -> str:
    if isinstance(value, Entry):
        return value.openalex_id or value.doi or (f"pmid:{value.pmid}" if value.pmid else value.input)
    return "" if value is None else str(value)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
