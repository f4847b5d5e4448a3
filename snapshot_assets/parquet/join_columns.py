"""Makes one converted file from the columns of two, by copying their pages. Nothing is decoded."""

from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from snapshot_assets.parquet import footer
from snapshot_assets.parquet.directory import PAGE, Band, Directory, Group, read_directory
from snapshot_assets.parquet.thrift import I64, Struct
from snapshot_assets.parquet.writer import empty_file

COPIED_BYTES = 1 << 20


class UnequalGroupsError(ValueError):
    """Two files do not end their row groups at the same rows."""


class _Input:
    def __init__(self, file: pa.NativeFile, path: Path) -> None:
        self.file, self.directory = file, read_directory(file, path)
        size = int.from_bytes(file.read_at(4, file.size() - 8), "little") + 8
        self.row_groups = footer.read_footer(file.read_at(size, file.size() - size))[footer.ROW_GROUPS][1]
        self.names = [column.name for column in self.directory.columns]
        edges = accumulate((len(column.leaf_types) for column in self.directory.columns), initial=0)
        self.leaves = [slice(*pair) for pair in pairwise(edges)]

    def chunks(self, group: int, name: str) -> list[Struct]:
        chunks = self.row_groups[group][footer.CHUNKS][1][self.leaves[self.names.index(name)]]
        return [chunk[footer.METADATA][1] for chunk in chunks]

    def bands(self, group: int, moves: dict[str, int], names: list[str]) -> list[Band]:
        """Its bands, with only the columns that moved by so many bytes, numbered as in `names`."""
        bands = []
        for band in self.directory.groups[group].bands:
            columns = [self.directory.columns[number] for number in band.columns]
            owners = [column.name for column in columns for _ in column.leaf_types]
            if kept := [leaf for leaf, name in enumerate(owners) if name in moves]:
                pages = np.frombuffer(band.pages, PAGE).reshape(len(owners), -1)[kept]
                pages["start"] += [[moves[owners[leaf]]] for leaf in kept]
                numbers = [names.index(column.name) for column in columns if column.name in moves]
                plain = {kept.index(leaf): page for leaf, page in band.plain_from.items() if leaf in kept}
                bands.append(replace(band, columns=numbers, pages=pages.tobytes(), plain_from=plain))
        return bands


def join_columns(base: Path, changes: Path, schema: pa.Schema, target: Path) -> None:
    """Each column of `schema` comes from `changes` if it is there. Both must have the same row groups."""
    serialised = schema.serialize().to_pybytes()
    empty, columns = empty_file(serialised)
    groups, row_groups = [], []
    with pa.OSFile(str(base)) as one, pa.OSFile(str(changes)) as other, target.open("wb") as out:
        old, new = _Input(one, base), _Input(other, changes)
        out.write(footer.MAGIC)
        for number, pair in enumerate(zip(old.directory.groups, new.directory.groups, strict=True)):
            if pair[0].segment_ends[-1] != pair[1].segment_ends[-1]:
                raise UnequalGroupsError
            moves: dict[_Input, dict[str, int]] = {old: {}, new: {}}
            chunks = []
            for name in schema.names:
                source = new if name in new.names else old
                own = source.chunks(number, name)
                start = own[0].get(footer.DICTIONARY_PAGE, own[0][footer.FIRST_PAGE])[1]
                end = start + sum(chunk[footer.STORED_BYTES][1] for chunk in own)
                moves[source][name] = move = out.tell() - start
                chunks += [_moved(chunk, move) for chunk in own]
                for at in range(start, end, COPIED_BYTES):
                    out.write(source.file.read_at(min(COPIED_BYTES, end - at), at))
            row_groups.append(footer.row_group(chunks, old.row_groups[number][footer.GROUP_ROWS][1]))
            bands = [band for source in moves for band in source.bands(number, moves[source], schema.names)]
            groups.append(Group(sorted({end for group in pair for end in group.segment_ends}), bands))
        out.write(Directory(serialised, columns, groups).encode() + footer.ending(empty, row_groups))


def _moved(chunk: Struct, move: int) -> Struct:
    offsets = chunk.keys() & {footer.FIRST_PAGE, footer.DICTIONARY_PAGE}
    return chunk | {field: (I64, chunk[field][1] + move) for field in offsets}
