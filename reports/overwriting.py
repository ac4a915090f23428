"""Writes a large file again without sending its unchanged blocks to the disk."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


class _SkipsEqualBlocks(io.BufferedRandom):
    def write(self, block: Any) -> int:
        if (found := self.read(len(block))) == block:
            return len(block)
        self.seek(-len(found), os.SEEK_CUR)
        return super().write(block)


@contextmanager
def overwriting(path: Path) -> Iterator[BinaryIO]:
    """Like `path.open("wb")`, except that the file keeps its earlier bytes until they are written over."""
    path.touch()
    with _SkipsEqualBlocks(io.FileIO(path, "r+")) as file:
        yield file
        file.truncate()
