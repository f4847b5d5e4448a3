"""Real works, named only by titles and authors as other databases would have them."""

import csv
import gzip
import html
import json
import random
import re
import unicodedata

import pytest

import snapshot_assets as sa
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import work

HUB = 1
GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "κ": "kappa", "μ": "mu", "δ": "delta"}


def unmarked(title):
    return html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", "", title))


def as_ascii(text):
    text = re.sub("[‐–—]", "-", text.translate(str.maketrans(GREEK)))
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode() or text


def web_of_science(title, given, family):
    title = as_ascii(unmarked(title)).replace("+", " plus ").replace(": ", " - ").replace("&", "and")
    return title.upper().rstrip("."), f"{as_ascii(family)}, {given[:1]}"


def medline(title, given, family):
    title = as_ascii(unmarked(title)).replace("ized", "ised").replace("hemo", "haemo").rstrip(".")
    return f"[{title}]." if len(title) % 9 == 0 else f"{title}.", f"{family} {given[:1]}"


def ovid(title, given, family):
    title = re.sub("^The ", "", unmarked(title)).rstrip(".") + (
        ". [Review] [41 refs]" if len(title) % 4 == 0 else "."
    )
    return title, f"{family.replace('ü', 'ue').replace('ö', 'oe')}, {given}"


def scopus(title, given, family):
    other = " [Über das Wachstum von Moosen]" * (len(title) % 9 == 0)
    return unmarked(title).title().replace(": ", ". ") + other, f"{family} {given[:1]}."


def scholar(title, given, family):
    title = unmarked(title)
    return (title[:130].rpartition(" ")[0] + " …" if len(title) > 130 else title), f"{given[:1]} {family}"


@pytest.fixture(scope="module")
def trial(real_data, tmp_path_factory):
    """A mirror that lacks a quarter of the works, and a file with a row for each work, absent or not."""
    chance, folder = random.Random(7), tmp_path_factory.mktemp("accuracy")
    paths = sorted((real_data / "reviews").glob("*.jsonl.gz"))
    works = {
        r["id"]: r for path in paths for r in map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    }
    held, rows, truth = [], [], []
    for record in works.values():
        if not (title := record["title"]):
            continue
        authors = record["authorships"][:1]
        given, _, family = ((authors and authors[0]["author"].get("display_name")) or "").rpartition(" ")
        fields = {name: record[name] for name in ("id", "title", "publication_year", "type")}
        if chance.random() < 0.1:  # one side has lost the subtitle
            if chance.random() < 0.5:
                title = title.split(": ")[0]
            else:
                fields["title"] = title.split(": ")[0]
        year = record["publication_year"] + chance.choices([0, 1, -1, 2], [87, 10, 2, 1])[0]
        typed = chance.choice([web_of_science, medline, ovid, scopus, scholar])(title, given, family)
        rows.append([*typed, year])
        truth.append(record["id"] if chance.random() < 0.75 else None)
        if truth[-1]:
            held.append(work(record["id"].rpartition("W")[2], [HUB], **fields, authorships=authors))
    with (folder / "records.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["Title", "Authors", "Year"], *rows])
    return mirror(folder / "root", [work(HUB), *held]), folder / "records.csv", truth


@pytest.mark.parametrize("table", ["keypapers.csv", "exclusions.csv"])
def test_nearly_all_are_found_and_hardly_any_wrongly(trial, table, tmp_path):
    root, records, truth = trial
    given = (
        {"keypapers": records} if table == "keypapers.csv" else {"keypapers": f"W{HUB}", "exclude": records}
    )
    sa.snowball(**given, snapshot=root, output=tmp_path / "out", review=False, select="title")

    with (tmp_path / "out" / table).open(encoding="utf-8", newline="") as file:
        pairs = list(zip(csv.DictReader(file), truth, strict=True))
    found = sum(row["id"] == right for row, right in pairs) / sum(map(bool, truth))
    wrong = sum(row["id"] not in ("", right) for row, right in pairs) / len(pairs)
    print(f"{table}: {len(pairs)} records, {found:.2%} found, {wrong:.2%} wrongly")
    assert found >= 0.97 and wrong <= 0.003
