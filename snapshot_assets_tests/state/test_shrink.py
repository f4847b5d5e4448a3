import pytest

from snapshot_assets.state.shrink import Extent, loss


@pytest.mark.parametrize(
    ("old", "new", "stopped"),
    [
        (10_719, 16, True),
        (3, 0, True),
        (500_000_000, 440_000_000, True),
        (500_000_000, 460_000_000, False),
        (1000, 600, False),
        (7, 2, False),
        (0, 0, False),
    ],
)
def test_which_losses_of_records_are_suspicious(old, new, stopped):
    assert bool(loss(Extent(old, 10**9), Extent(new, 10**9))) == stopped


def test_without_counts_the_sizes_decide():
    assert loss(Extent(None, 10**9), Extent(5, 10**6)) == "has 1.0 MB where the last release had 1.0 GB"
    assert loss(Extent(None, 10**9), Extent(5, 9 * 10**8)) is None
