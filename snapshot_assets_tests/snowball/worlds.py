"""Small releases, and what a search of them must give, in plain Python."""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass, field

from hypothesis import strategies as st

import snapshot_assets as sa
from snapshot_assets_tests.support import part, verify_files, work, write_dataset

PLACEHOLDER = 4285719527
NUMBERS = [*range(1, 11), 2**32 + 5, 7128689807, PLACEHOLDER]


def number(url):
    return int(url.rpartition("W")[2])


def index(root):
    assert not any(verify_files(root, ["works"]))
    assert sa.build_indexes(root, ["works"]).problems == ()
    return root


def mirror(root, records, **release):
    write_dataset(root, {part(): records}, **release)
    return index(root)


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def outcome(folder):
    """A snowball in the oracle's terms."""
    snowball = sa.read_snowball(folder)
    fields = ("relation", "round", "excluded_by", "is_keypaper", "is_citing", "is_cited", "title")
    rows = snowball.nodes.select(["id", "oa_input", *fields]).to_pylist()
    assert all(row["oa_input"] == row["is_keypaper"] for row in rows)
    nodes = {number(row["id"]): {name: row[name] for name in fields} for row in rows}
    edges = {(number(e["from"]), number(e["to"])): e["edge_type"] for e in snowball.edges.to_pylist()}
    assert (len(nodes), len(edges)) == (len(rows), len(snowball.edges))
    return nodes, edges


@dataclass
class World:
    files: dict
    deleted: list = field(default_factory=list)

    def write(self, root):
        write_dataset(root, self.files, deleted=self.deleted)
        return index(root)

    @property
    def live(self):
        """The newest copy of each work, by date, then path, then row."""
        copies = [record for path in sorted(self.files) for record in self.files[path]]
        newest = {number(r["id"]): r for r in sorted(copies, key=lambda record: record["updated_date"])}
        return {n: record for n, record in newest.items() if n not in self.deleted}

    def search(self, keypapers, *, screened=(), direction="both", corpus="all", rounds=1, **options):
        """Nodes, edges, and the works that `max_results` stopped. None where no keypaper exists."""
        works = {
            n: r for n, r in self.live.items() if n != PLACEHOLDER and (corpus == "all" or not r["is_xpac"])
        }
        cites = {n: {number(url) for url in record["referenced_works"]} for n, record in works.items()}
        keys = set(keypapers) & set(works)
        if not keys:
            return None
        reached = dict.fromkeys(keys, ("keypaper", 0, None))
        frontier, stopped, most = keys, {}, options.pop("max_results", None)
        for turn in range(1, rounds + 1):
            found = {}
            if direction != "citing":
                found |= {target: "cited" for n in frontier for target in cites[n] if target in works}
            for n in frontier if direction != "cited" else ():
                citers = [other for other in works if n in cites[other]]
                if most is not None and len(citers) > most:
                    stopped[n] = len(citers)
                else:
                    found |= dict.fromkeys(citers, "citing")
            new = {
                n: (how, turn, _reason(works[n], **options)) for n, how in found.items() if n not in reached
            }
            reached |= new
            frontier = {n for n, (_, _, reason) in new.items() if not reason}
        nodes = {
            n: {
                "relation": relation,
                "round": turn,
                "excluded_by": reason or ("screened" if n in screened and n not in keys else None),
                "is_keypaper": n in keys,
                "is_citing": bool(cites[n] & keys),
                "is_cited": any(n in cites[key] for key in keys),
                "title": works[n]["title"],
            }
            for n, (relation, turn, reason) in reached.items()
        }
        edges = {
            (n, target): "outside" if target not in nodes else "core" if {n, target} & keys else "extended"
            for n in nodes
            for target in cites[n]
        }
        return nodes, edges, stopped


def indirect_strengths(works, keys, stopped=(), most_sharers=250, much_cited=1000):
    """By work: the weight of its co-citations with the keypapers, and of the references that it shares."""
    cites = {n: {number(url) for url in record["referenced_works"]} for n, record in works.items()}
    citers, strengths = defaultdict(set), defaultdict(lambda: [0, 0])
    for citer, listed in cites.items():
        for target in listed:
            citers[target].add(citer)
    for key in keys:
        for citer in () if key in stopped else citers[key]:
            for other in cites[citer]:
                strengths[other][0] += int(2**20 / math.sqrt(len(cites[citer])))
        for reference in cites[key] - {PLACEHOLDER}:
            for other in citers[reference] if len(citers[reference]) <= most_sharers else ():
                strengths[other][1] += int(2**20 / math.sqrt(len(citers[reference])))
    return {
        n: (together * min(1, much_cited / max(1, len(citers[n]))), shared)
        for n, (together, shared) in strengths.items()
        if n in works
    }


def _reason(record, from_year=None, to_year=None, types=(), languages=(), exclude_retracted=False):
    year = record["publication_year"]
    if year is not None and not (from_year or year) <= year <= (to_year or year):
        return "year"
    if types and record["type"] not in (None, *types):
        return "type"
    if languages and record["language"] not in (None, *languages):
        return "language"
    return "retracted" if exclude_retracted and record["is_retracted"] else None


@st.composite
def worlds(draw):
    """Every work once, then further copies of some, spread over three files."""
    files = {part(day): [] for day in (1, 2, 3)}
    numbers = st.sampled_from(NUMBERS)
    for copy, n in enumerate([*NUMBERS, *draw(st.lists(numbers, max_size=8))]):
        references = draw(st.lists(st.sampled_from([*NUMBERS, 404]), min_size=copy % 3, max_size=4))
        record = work(
            n,
            references,
            title=f"Copy {copy}",
            updated_date=f"2026-01-0{draw(st.integers(1, 2))}T00:00:00",
            publication_year=draw(st.sampled_from([2010, 2000, 2020, None])),
            type=draw(st.sampled_from(["article", "review", "book", None])),
            language=draw(st.sampled_from(["en", "de", None])),
            is_retracted=draw(st.sampled_from([False, True, None])),
            is_xpac=draw(st.sampled_from([False, None, True])),
        )
        files[draw(st.sampled_from(sorted(files)))].append(record)
    return World({path: rows for path, rows in files.items() if rows}, draw(st.lists(numbers, max_size=2)))


keypaper_sets = st.lists(st.sampled_from(NUMBERS), min_size=1, max_size=4)
settings_of_a_search = st.fixed_dictionaries(
    {"rounds": st.integers(1, 3)},
    optional={
        "max_results": st.integers(0, 3),
        "from_year": st.just(2010),
        "to_year": st.just(2010),
        "types": st.just(["article", "review"]),
        "languages": st.just(["en"]),
        "exclude_retracted": st.just(True),
    },
)
