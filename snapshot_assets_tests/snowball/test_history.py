"""A review over several iterations."""

import csv
import gzip
import itertools
import json
import shutil

import pytest

import snapshot_assets as sa
from snapshot_assets.core.errors import InputError
from snapshot_assets.snowball.history import match_decisions
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.snowball.worlds import World, indirect_strengths, mirror, number, table
from snapshot_assets_tests.support import cli, part, work

CHAIN = [
    work(1),
    *(work(n, [1]) for n in (2, 3, 4)),
    work(5, [1], publication_year=1990),
    work(6, [2]),
    work(7, [3]),
    work(8, [2]),
    work(9, [6]),
]


def offered(folder):
    return {number(row["id"]) for row in table(folder / "candidates.csv")}


def decide(path, **by_word):
    rows = [f"W{n},{word}" for word, numbers in by_word.items() for n in numbers]
    path.write_text("\n".join(["id,decision", *rows]))
    return path


@pytest.fixture
def first(api, tmp_path):
    api.serve(CHAIN)
    return sa.snowball("W1", endpoint=api.url, from_year=2000, exclude="W8", output=tmp_path / "first").output


@pytest.mark.parametrize(
    ("name", "online", "indirect"),
    [
        ("Sep_2021", False, 15),
        ("Sep_2021", True, 0),
        pytest.param("Nelson_2002", True, 15, marks=pytest.mark.drill),
    ],
)
def test_a_review_screened_by_its_authors_decisions_to_its_end(real_data, tmp_path, name, online, indirect):
    lines = gzip.decompress((real_data / "reviews" / f"{name}.jsonl.gz").read_bytes()).splitlines()
    world = World({part(): [{"is_xpac": False, "language": None} | json.loads(line) for line in lines]})
    included = sorted(map(number, json.loads((real_data / "reviews/included.json").read_text())[name]))
    keys, database, seen, sizes = set(included[::10]), set(sorted(world.live)[::7]), set(), []
    with Api(world.live.values()) as api:
        source = {"endpoint": api.url} if online else {"snapshot": world.write(tmp_path / "root")}
        asked = {"keypapers": [f"W{n}" for n in keys], "exclude": [f"W{n}" for n in database]}
        asked |= {"from_year": 1990, "indirect": indirect, **source}
        for count in itertools.count(1):
            report = sa.snowball(output=tmp_path / str(count), **asked)
            nodes, _, _ = world.search(keys, screened=database | seen, from_year=1990)
            expected = {n for n, node in nodes.items() if not (node["excluded_by"] or node["is_keypaper"])}
            strengths = indirect_strengths(world.live, keys)
            others = strengths.keys() - nodes.keys() - database - seen
            others = [n for n in others if (world.live[n]["publication_year"] or 1990) >= 1990]
            if count == 1 or "decisions" in asked:
                expected |= set(sorted(others, key=lambda n: (-sum(strengths[n]), n))[:indirect])
            assert offered(report.output) == expected
            assert seen.isdisjoint(expected)
            sizes.append(len(expected))
            if not expected:
                break
            rows = table(report.output / "candidates.csv")
            with (decisions := tmp_path / f"{count}.csv").open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, {**rows[0], "decision": ""})
                writer.writeheader()
                writer.writerows(
                    r | {"decision": "Include" if number(r["id"]) in included else "EXCLUDE"} for r in rows
                )
            asked = {"continue_from": report, "decisions": decisions}
            if expected.isdisjoint(included):
                last = sa.snowball(output=tmp_path / "last", **asked)
                assert not offered(last.output), "the same keypapers give nothing new"
                report, seen, sizes = last, seen | expected, [*sizes, 0]
                break
            keys, seen = keys | expected.intersection(included), seen | expected

    made, total = report.provenance, report.provenance.total
    assert len(sizes) > 2
    assert [one.flow.candidates for one in made.iterations] == sizes
    assert (total.candidates, total.included, total.undecided) == (
        len(seen),
        len(seen.intersection(included)),
        0,
    )
    assert total.identified - total.duplicates - total.removed.total - total.earlier == total.candidates
    assert total.removed.screened <= len(database), "a database record counts once, however often it is met"
    assert total.raw_citing > total.found_citing


def test_the_next_iteration_inherits_and_accounts_for_every_record(api, first, tmp_path):
    decisions = decide(tmp_path / "decisions.csv", include=[2], exclude=[3], maybe=[4])
    said = cli(
        "snowball", "--continue-from", first, "--decisions", decisions, "--output", tmp_path / "second"
    ).output

    assert offered(tmp_path / "second") == {6}
    assert "Earlier records with no decision, which are neither followed nor offered again (1): W4" in said
    assert [row["decision"] for row in table(tmp_path / "second/earlier_records.csv")] == [
        "include",
        "exclude",
        "undecided",
    ]

    shutil.rmtree(first)
    late = tmp_path / "second/earlier_records.csv"
    late.write_text(late.read_text().replace("undecided", "include"))
    made = sa.snowball(
        continue_from=tmp_path / "second", decisions=late, output=tmp_path / "third"
    ).provenance
    flows = [one.flow for one in made.iterations]
    assert [(f.candidates, f.included, f.excluded, f.undecided) for f in flows] == [
        (3, 2, 1, 0),
        (1, 0, 0, 1),
        (0, 0, 0, 0),
    ]
    assert [(f.removed.year, f.removed.screened, f.earlier) for f in flows] == [
        (1, 0, 0),
        (0, 1, 3),
        (0, 0, 4),
    ]


def test_a_living_update_offers_only_what_is_new_and_announces_a_retraction(api, search, tmp_path):
    api.serve([work(1, is_retracted=False), *CHAIN[1:]])
    first = search(from_year=2000)
    api.serve([work(1, is_pulled=True), *CHAIN[1:], work(20, [1]), work(21, [1], publication_year=1991)])
    report = sa.snowball(continue_from=first, output=tmp_path / "update")

    assert offered(report.output) == {20}
    assert report.warnings[0].startswith("The included study W1 has been retracted or withdrawn since 20")
    assert report.figures()["Filters"] == "from 2000"


@pytest.mark.parametrize(
    ("change", "now"), [({"from_year": 1980}, "1980"), ({"reset_filters": True}, "not set")]
)
def test_a_changed_filter_is_stated_and_lets_through_what_it_hid(first, tmp_path, change, now):
    report = sa.snowball(continue_from=first, output=tmp_path / "wider", **change)

    assert offered(report.output) == {5}
    assert (
        f"The filter from-year has changed since the last iteration: it was 2000, and is now {now}."
        in report.warnings
    )
    assert not offered(sa.snowball(continue_from=report, output=tmp_path / "again").output)


def test_decisions_that_disagree_reverse_or_name_other_works(first, tmp_path):
    one = decide(tmp_path / "one.csv", include=[2, 7], exclude=[3, 6])
    (other := tmp_path / "other.csv").write_text("doi,decision\n10.1000/W2,exclude\n10.1000/w1,exclude\n")
    assert match_decisions(first, [one, other]).by_work == {1: "exclude", 2: "include", 3: "exclude"}
    report = sa.snowball(continue_from=first, decisions=[one, other], output=tmp_path / "second")

    assert [number(url) for url in report.provenance.keypapers] == [2, 7]
    assert not offered(report.output), "W1 and W3 were seen, W6 is excluded, and W8 is in the database search"
    said = " ".join(report.warnings)
    assert "keypapers no longer (1): W1" in said
    assert "count as included (1): W2" in said
    assert "never offered, taken as keypapers or exclusions (2): W7, W6" in said


def test_a_work_that_was_merged_since_is_not_offered_again_and_a_lost_keypaper_is_tried_again(api, tmp_path):
    api.serve(CHAIN)
    first = sa.snowball(["W1", "10.1000/w30"], endpoint=api.url, output=tmp_path / "first")
    survivor = work(40, [1], doi="https://doi.org/10.1000/w4")
    api.serve([*CHAIN[:3], survivor, work(30), work(31, [30])], merged={"W4": "W40"})

    assert offered(sa.snowball(continue_from=first, output=tmp_path / "update").output) == {31}


def test_what_cannot_be_continued_is_refused_with_its_remedy(first, tmp_path, monkeypatch):
    out = tmp_path / "out"
    with pytest.raises(InputError, match="Name its folder with `continue_from`"):
        sa.snowball("W1", snapshot=tmp_path, decisions=first / "candidates.csv", output=out)
    with pytest.raises(InputError, match="holds no screening decisions"):
        sa.snowball(continue_from=first, decisions=first / "candidates.csv", output=out)
    with pytest.raises(InputError, match="holds the input"):
        sa.snowball(continue_from=first, output=first, overwrite=True)

    second = sa.snowball(continue_from=first, output=tmp_path / "second")
    with pytest.raises(InputError, match="differs in: continue_from or decisions"):
        sa.snowball(
            continue_from=first, decisions=decide(tmp_path / "d.csv", exclude=[2]), output=second, resume=True
        )
    (second.output / "history.parquet").unlink()
    with pytest.raises(InputError, match="its earlier iterations are not those"):
        sa.snowball(continue_from=second, output=out)

    moved = sa.snowball("W1", snapshot=mirror(tmp_path / "root", CHAIN), output=tmp_path / "offline")
    shutil.rmtree(tmp_path / "root")
    with pytest.raises(InputError, match="mirror that is not on this machine"):
        sa.snowball(continue_from=moved, output=out)
    monkeypatch.setenv("OPENALEX_ENDPOINT_KEY", "mine")
    with pytest.raises(InputError, match="would get your key"):
        sa.snowball(continue_from=first, output=out)


def test_exclusions_that_name_nothing_leave_a_whole_folder(api, tmp_path):
    (blank := tmp_path / "blank.ris").write_text("TY  - JOUR\nPY  - 2020\nER  - \n")
    first = sa.snowball("W1", endpoint=api.serve(CHAIN).url, exclude=blank, output=tmp_path / "first")
    assert sa.snowball(continue_from=first, output=tmp_path / "second").ok
