"""What identifies each work of a release and what it cites, with the story's works among them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.synthetic import story, words
from snapshot_assets.synthetic.graph import SyntheticGraph
from snapshot_assets.synthetic.text import Ints, Random, fill


@dataclass(frozen=True)
class StoryGraph(SyntheticGraph):
    """A graph whose last positions are the story, which no other work cites."""

    @property
    def story_start(self) -> int:
        return max(0, self.works - story.SIZE)

    def in_story(self, positions: Ints) -> np.typing.NDArray[np.bool_]:
        return (positions >= self.story_start) & (positions < self.works)

    def story_works(self, positions: Ints) -> list[story.StoryWork]:
        """Those of the works that belong to the story."""
        told = story.story(self.works - self.story_start)
        return [told[position - self.story_start] for position in positions[self.in_story(positions)]]

    def with_story(self, positions: Ints, ordinary: pa.Array, told: list[str]) -> pa.Array:
        return pc.replace_with_mask(ordinary, pa.array(self.in_story(positions)), pa.array(told, pa.string()))

    def ids(self, positions: Ints) -> Ints:
        told = positions - self.story_start + story.FIRST_ID
        return np.where(self.in_story(positions), told, super().ids(positions))

    def years(self, positions: Ints) -> Ints:
        years = super().years(positions)
        years[self.in_story(positions)] = [work.year for work in self.story_works(positions)]
        return years

    def dois(self, positions: Ints) -> pa.Array:
        told = fill("10.5555/demo.<number>", number=positions - self.story_start + 1)
        return pc.if_else(self.in_story(positions), told, super().dois(positions))

    def titles(self, positions: Ints) -> pa.Array:
        told = [work.title for work in self.story_works(positions)]
        return self.with_story(positions, words.titles(self.ids(positions)), told)

    def references(self, positions: Ints, random: Random) -> tuple[Ints, Ints]:
        """No list names a work twice. The story's works also cite a few of the oldest others."""
        in_story = self.in_story(positions)
        counts, cited = super().references(np.where(in_story, min(4, self.story_start), positions), random)
        span = self.works + self.absent
        edges = [np.repeat(np.arange(len(positions)), counts) * span + cited]
        for row, work in zip(np.flatnonzero(in_story), self.story_works(positions), strict=True):
            edges.append(row * span + self.story_start + np.array(work.cites, np.int64))
        ordered = np.sort(np.concatenate(edges))
        rows, cited = np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], span)
        return np.bincount(rows, minlength=len(positions)), cited

    def expected_citations(self, positions: Ints) -> Ints:
        expected = super().expected_citations(positions)
        size = self.works - self.story_start
        counts = np.bincount([cited for work in story.story(size) for cited in work.cites], minlength=size)
        in_story = self.in_story(positions)
        expected[in_story] = counts[positions[in_story] - self.story_start]
        return expected
