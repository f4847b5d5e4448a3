from datetime import UTC, datetime
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from snapshot_assets.core.errors import InputError
from snapshot_assets.hosting.records import HostedSearch, Key, Review
from snapshot_assets.hosting.store import NotFoundError, ReviewStore, file_name


@given(st.text() | st.text("./\\: a\0"))
@example("../../x.ris")
@example("C:\\Users\\x\\..")
@example("nul.ris")
@example("é" * 500)
def test_an_uploads_name_is_one_plain_part_on_every_system(sent):
    name = file_name(sent)
    assert PurePosixPath(name).parts == PureWindowsPath(name).parts == (name,)
    assert name.isprintable() and len(name.encode()) < 130 and name[0] != "." and name != "nul.ris"


def test_an_ordinary_name_is_kept():
    assert file_name("C:\\fakepath\\Études incluses (2).ris") == "Études incluses (2).ris"


@pytest.mark.parametrize("review", ["..", "deleted", "2027-01-02-0123abcd/..", "2027-01-02-0123abcd\n", ""])
def test_only_an_id_names_a_review(tmp_path, review):
    with pytest.raises(NotFoundError):
        ReviewStore(tmp_path).review_folder(review)


def test_a_damaged_or_later_review_hides_no_other(tmp_path):
    store, now = ReviewStore(tmp_path), datetime.now(UTC)
    ids = [store.new_id() for _ in range(3)]
    for review in ids:
        store.save_iteration(Key(review, 1), HostedSearch(changed_at=now))
        store.save_review(review, Review(name=review, created_at=now))
    (tmp_path / ids[0] / "review.json").write_text("{")
    (tmp_path / ids[1] / "review.json").write_text('{"format": 99}')
    listed, problems = store.listing()
    assert [entry.review.name for entry in listed] == ids[2:]
    assert len(problems) == 2 and "Upgrade snapshot-assets" in " ".join(problems)


def test_a_folder_has_one_server(tmp_path):
    with (
        ReviewStore(tmp_path).claimed(),
        pytest.raises(InputError, match="Another server"),
        ReviewStore(tmp_path).claimed(),
    ):
        pass
