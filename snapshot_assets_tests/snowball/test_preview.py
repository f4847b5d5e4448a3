"""Checking keypapers before a search."""

import msgspec

from snapshot_assets.snowball.preview import Checked, Estimate, check_keypapers, estimate
from snapshot_assets_tests.snowball.worlds import mirror
from snapshot_assets_tests.support import work

TITLE = "Sleep and memory in older adults with insomnia"
RECORDS = [work(1, [2, 404], title=TITLE, is_retracted=True, cited_by_count=1), work(2), work(3, [1])]


def test_both_sources_describe_what_each_entry_names(api, tmp_path):
    online = check_keypapers(["10.1000/w1", "W9"], endpoint=api.serve(RECORDS).url)
    offline = check_keypapers(["10.1000/w1", "W9"], snapshot=mirror(tmp_path, RECORDS))

    assert online.entries == offline.entries
    assert [(one.status, one.matched_by) for one in online.entries] == [
        ("resolved", "doi"),
        ("not_found", None),
    ]
    (found,) = online.entries[0].works
    assert (found.title, found.is_retracted, found.references, found.citers) == (TITLE, True, 2, 1)
    assert (online.credits_left, offline.credits_left) == (api.credits, None)
    assert msgspec.json.decode(msgspec.json.encode(online), type=Checked) == online
    assert estimate([found, found], online=True) == Estimate(works=3, credits=2)
    assert estimate([found], direction="citing") == Estimate(works=1, credits=0)


def test_a_search_does_not_pay_again_for_what_the_check_asked(api, search, tmp_path):
    check_keypapers([TITLE], endpoint=api.serve(RECORDS).url, output=tmp_path / "out")
    assert search([TITLE]).provenance.nodes == 3
    assert len([request for request in api.requests if request.filter.startswith("title")]) == 1
