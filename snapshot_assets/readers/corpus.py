"""`Corpus`, for a root of any age."""

from snapshot_assets.core.paths import StrPath
from snapshot_assets.query import corpus
from snapshot_assets.readers import prepare


class Corpus(corpus.Corpus):
    __doc__ = corpus.Corpus.__doc__

    def __init__(self, root_dir: StrPath, release: str | None = None) -> None:
        prepare(root_dir)
        super().__init__(root_dir, release)
