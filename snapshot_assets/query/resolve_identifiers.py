"""Resolves identifiers, as a user typed them, to records."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints, among, distinct, ints, joined, sort_pairs
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import (
    DOI_PREFIX,
    LETTERS,
    OPENALEX,
    doi_candidates,
    parse_id,
    parse_pmid,
    short_id,
)
from snapshot_assets.index.catalog import Table
from snapshot_assets.index.external_ids import external_keys, parse_external_id
from snapshot_assets.index.keys import NO_KEY, as_strings, flags, id_keys, numbers_after
from snapshot_assets.query.reader import IndexReader
from snapshot_assets.references.spreadsheet_numbers import lost_digits_advice, some

Identifiers: TypeAlias = str | Iterable[str] | pa.Array | pa.ChunkedArray
_SOME_KIND = re.compile(r"\d|:\S")


@dataclass(frozen=True)
class Found:
    """Records of one dataset, in the order of the entries that name them. A DOI or ISSN can name several."""

    entries: Ints
    keys: Ints
    positions: Ints


class Wanted:
    """Identifiers, sorted by kind. Entries are known by their place in `texts`.

    `dataset` is the one that the user named. `listed` entries come from a file, which one odd line does not
    spoil: that line is just not found.
    """

    def __init__(
        self, identifiers: Identifiers, dataset: str | None = None, listed: Identifiers = ()
    ) -> None:
        direct = as_texts(identifiers)
        self.texts, self._dataset = pa.concat_arrays([direct, as_texts(listed)]), dataset
        self._numbers: dict[str, list[tuple[Ints, Ints]]] = {}
        self._names: dict[str, dict[int, str]] = {}
        self._pmids: dict[int, int] = {}
        self._external: dict[str, dict[int, str]] = {}
        """ORCIDs, RORs and ISSNs, by their usual dataset."""
        self._others: dict[int, str] = {}
        """DOIs, and whatever is no identifier that we know."""
        self._given = flags(pc.not_equal(self.texts, ""))
        self.count = int(self._given.sum())
        rest = self._read_usual_ids()
        for entry, text in zip(rest.tolist(), self.texts.take(rest).to_pylist(), strict=True):
            if text.startswith(("10.", DOI_PREFIX)):
                self._others[entry] = text
            elif parsed := parse_id(text):
                self._names.setdefault(parsed[0], {})[entry] = parsed[1]
            elif pmid := parse_pmid(text):
                self._pmids[entry] = pmid
            elif parsed := parse_external_id(text):
                self._external.setdefault(parsed[0], {})[entry] = parsed[1]
            else:
                self._others[entry] = text
        if dataset is None or dataset in LETTERS:  # elsewhere, any text may be an ID
            self._refuse_unknown_kinds(len(direct))

    def _refuse_unknown_kinds(self, direct: int) -> None:
        """A filler such as `n/a` among real identifiers is not a kind of them."""
        unknown = {
            entry: text
            for entry, text in self._others.items()
            if not (text.startswith(("10.", DOI_PREFIX, OPENALEX)) or doi_candidates(text))
        }
        refused = [text for entry, text in unknown.items() if entry < direct and _SOME_KIND.search(text)]
        if refused := list(unknown.values()) if len(unknown) == self.count else refused:
            raise InputError(
                f"Not a known kind of identifier: {some(refused)}. Give OpenAlex IDs, DOIs, PMIDs as "
                f"pmid:123, ORCIDs, RORs or ISSNs.{lost_digits_advice(refused)}"
            )

    def _read_usual_ids(self) -> Ints:
        """Read `W12` and its URL in bulk, and return the entries that are left."""
        rest, texts = np.arange(len(self.texts)), self.texts
        for dataset, letter in LETTERS.items():
            for prefix in (letter, OPENALEX + letter):
                keys = numbers_after(prefix, texts)
                if (read := keys != NO_KEY).any():
                    self._numbers.setdefault(dataset, []).append((rest[read], keys[read]))
                    rest, texts = rest[~read], texts.filter(~read)
        return rest[self._given[rest]]

    @property
    def datasets(self) -> list[str]:
        """Those that the entries belong to, by their form."""
        works = ["works"] if self._pmids or any(map(doi_candidates, self._others.values())) else []
        return sorted({*self._numbers, *self._names, *self._external, *works})

    def ids(self, dataset: str) -> tuple[Ints, Ints]:
        """The entries that are IDs of a dataset, and their keys."""
        names = self._names.get(dataset, {})
        pairs = [*self._numbers.get(dataset, []), (ints(list(names)), id_keys(list(names.values()), dataset))]
        return joined(entries for entries, _ in pairs), joined(keys for _, keys in pairs)

    def find(self, reader: IndexReader, by_id: bool = True) -> Found:
        """Without `by_id`, it may leave out the entries that `ids` gives."""
        found = [_by_key(reader, *self.ids(reader.dataset))] if by_id else []
        if reader.dataset == "works":
            by_pmid = reader.tables.probe(Table.PMIDS, ints(list(self._pmids.values())))
            by_doi = reader.tables.probe_dois(list(self._others.values()))
            for asked, (which, positions) in ((self._pmids, by_pmid), (self._others, by_doi)):
                found.append(Found(ints(list(asked))[which], reader.tables.ids_at(positions), positions))
        for usual, external in self._external.items():
            if reader.dataset in (usual, self._dataset):
                keys = external_keys(as_strings(list(external.values())))
                which, positions = reader.tables.probe(Table.EXTERNAL_IDS, keys)
                found.append(Found(ints(list(external))[which], reader.tables.ids_at(positions), positions))
        # An ID that is text is tried as typed, and then as OpenAlex spells such IDs.
        names = self._others | self._names.get(reader.dataset, {})
        spellings: list[Callable[[str], str]] = [short_id]
        if reader.dataset not in LETTERS:
            spellings += [str.lower, _upper_name, lambda name: f"{reader.dataset}/{name}"]
        for spell in spellings if names else ():
            left = ints(list(names))
            left = left[~among(left, distinct(joined(part.entries for part in found)))]
            keys = id_keys([spell(names[entry]) for entry in left.tolist()], reader.dataset)
            found.append(_by_key(reader, left, keys))
        entries = joined(part.entries for part in found)
        entries, order = sort_pairs(entries, np.arange(len(entries)))
        return Found(entries, joined(f.keys for f in found)[order], joined(f.positions for f in found)[order])

    def missing(self, found: Iterable[Found]) -> list[str]:
        """The entries that name no record, each once, as typed."""
        absent = self._given.copy()
        absent[joined(part.entries for part in found)] = False
        return list(self.texts.filter(absent).unique().to_pylist())


def _by_key(reader: IndexReader, entries: Ints, keys: Ints) -> Found:
    keys = reader.tables.survivors(keys)
    which, positions = reader.tables.probe(Table.IDS, keys)
    return Found(entries[which], keys[which], positions)


def _upper_name(short: str) -> str:
    folder, slash, name = short.rpartition("/")
    return folder + slash + name.upper()


def as_texts(identifiers: Identifiers) -> pa.Array:
    if not isinstance(identifiers, pa.Array | pa.ChunkedArray):
        try:
            identifiers = pa.array(
                [identifiers] if isinstance(identifiers, str) else list(identifiers), pa.string()
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"Give identifiers as text, such as 'W2741809807': {error}.") from None
    return pc.utf8_trim_whitespace(as_strings(identifiers).fill_null(""))
