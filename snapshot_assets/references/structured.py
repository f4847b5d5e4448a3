"""The XML of EndNote, PubMed and EBSCO, and CSL-JSON."""

import io
import json
import re
from collections.abc import Iterator

from defusedxml import DefusedXmlException, ElementTree

from snapshot_assets.core.errors import InputError
from snapshot_assets.references.entry import Entry, entry_from_record, entry_from_text
from snapshot_assets.references.fields import JSON, XML, field_name
from snapshot_assets.references.values import NOT_TEXT

_ESCAPED_CONTROL = re.compile(r"&#(?:x0{0,3}1?[0-9a-f]|0{0,3}(?:[12]?\d|3[01]));", re.I)
"""EndNote writes them, and XML forbids most."""
_LISTS_OF_RECORDS = ("items", "references", "results")
_NAMES = ("family", "lastName", "literal", "name", "date-parts", "raw")


def xml_entries(text: str) -> list[Entry]:
    entries, root, text = [], "", _ESCAPED_CONTROL.sub(" ", text)
    try:
        for _, element in ElementTree.iterparse(io.StringIO(text.lstrip())):
            root = element.tag.rpartition("}")[2]
            if fields := XML.get(element.tag):
                # PubMed's date has the year and the month in elements of their own.
                record = [
                    (path, (" " if fields.roles.get(path) == "year" else "").join(found.itertext()))
                    for path in fields.names
                    for found in element.iterfind(path)
                ]
                entries.append(entry_from_record(record, fields))
                element.clear()
    except DefusedXmlException:
        raise InputError(
            "its XML declares entities, which no export does. Export it again, as RIS."
        ) from None
    except ElementTree.ParseError as error:
        raise InputError(f"its XML is broken or cut short ({error}). Export it again, as RIS.") from None
    if root not in ("xml", "records", "PubmedArticleSet") or entries:
        _require_references(entries, f"XML with the root <{root[:40]}>", "EndNote's, PubMed's or EBSCO's")
    return entries


def json_entries(text: str) -> list[Entry]:
    """A list of records, an object that holds one, or a record to a line."""
    decoder, at, text = json.JSONDecoder(strict=False), 0, text.strip()
    items: list[object] = []
    try:
        while at < len(text):
            value, at = decoder.raw_decode(text, at)
            if isinstance(value, dict):
                value = next(
                    (value[key] for key in _LISTS_OF_RECORDS if key in value and "title" not in value), value
                )
            items += value if isinstance(value, list) else [value]
            while text[at : at + 1].isspace():
                at += 1
    except (ValueError, RecursionError) as error:
        raise InputError(f"its JSON is broken or cut short ({error}). Export it again, as RIS.") from None
    entries = [
        entry_from_record(_json_fields(item), JSON)
        if isinstance(item, dict)
        else entry_from_text(_first_text(item))
        for item in items
    ]
    if entries:
        _require_references(entries, "JSON", "CSL-JSON")
    return entries


def _json_fields(item: dict[str, object]) -> Iterator[tuple[str, str]]:
    return (
        (name, _first_text(value)) for key, value in item.items() if (name := field_name(key)) in JSON.names
    )


def _first_text(value: object) -> str:
    while isinstance(value, list | dict):
        value = next(iter(value) if isinstance(value, list) else filter(None, map(value.get, _NAMES)), None)
    return "" if value is None else NOT_TEXT.sub("", str(value)).encode(errors="replace").decode()


def _require_references(entries: list[Entry], kind: str, known: str) -> None:
    if not any(entry.has_identifier or entry.title for entry in entries):
        raise InputError(f"it is {kind}, but not {known}, so its format is not supported. Export it as RIS.")
