"""Joins Parquet files of one schema into one file, without decoding their rows.

A Parquet file is `PAR1`, its row groups' bytes, and a footer that says where each group is. Joining copies
the bytes and moves those offsets. DuckDB has no call for it. The footer is a struct in Thrift's compact
protocol, and the field numbers here are those of the format's `parquet.thrift`.
"""

import hashlib
import io
import os
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from reports.errors import ReportError

_Struct: TypeAlias = dict[int, tuple[int, Any]]
"""Each field's type and value, by its number."""

_MAGIC, _BLOCK = b"PAR1", 2**23
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_SCHEMA, _ROWS, _GROUPS = 2, 3, 4
"""Fields of the footer."""
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7
"""Fields of a row group."""
_CHUNK_OFFSET, _CHUNK_ABOUT = 2, 3
"""Fields of a group's column. The others point to optional indexes, and are left out."""
_PAGE_OFFSETS = 9, 10, 11, 14


class MismatchError(ReportError):
    """A file cannot be joined: it has another schema, or is not the file that was expected."""


class Start(NamedTuple):
    """The first row groups of a joined file, with which a later file can begin."""

    rows: int = 0
    groups: int = 0
    data_bytes: int = len(_MAGIC)
    footer_bytes: int = 0
    """The length of their entries in the footer."""


class Joined:
    """Writes the rows of the files that it is given, in that order."""

    def __init__(self, target: BinaryIO) -> None:
        self._target, self._hash = target, hashlib.sha256(_MAGIC)
        self._footer: _Struct = {}
        self._entries = bytearray()
        self.so_far = Start()
        target.write(_MAGIC)

    def resume(self, path: Path, start: Start, sha256: str) -> None:
        """Begin with the first groups of an earlier file, which must have this hash."""
        with path.open("rb") as source:
            self._copy(source, start.data_bytes)
            whole = self._hash.copy()
            while block := source.read(_BLOCK):
                whole.update(block)
            if whole.hexdigest() != sha256:
                raise MismatchError(f"{path}: has changed since it was written")
            _seek_footer(source)
            self._footer = _read_struct(source, until=_GROUPS)
            _read_list_header(source)
            self._entries, self.so_far = bytearray(source.read(start.footer_bytes)), start

    def add(self, path: Path) -> None:
        with path.open("rb") as source:
            end = _seek_footer(source)
            footer = _read_struct(source)
            if self._footer and self._footer[_SCHEMA] != footer[_SCHEMA]:
                raise MismatchError(f"{path}: has another schema than the rows before it")
            self._copy(source, end)
        shift, (_, groups) = self.so_far.data_bytes - len(_MAGIC), footer[_GROUPS][1]
        for group in groups:
            _move(group, shift)
            self._entries += _encoded(_STRUCT, group)
        rows, count = self.so_far.rows + footer[_ROWS][1], self.so_far.groups + len(groups)
        self._footer, self.so_far = footer, Start(rows, count, end + shift, len(self._entries))

    def finish(self) -> str:
        """Write the footer, after at least one `add`. Returns the whole file's SHA-256."""
        groups = _list_header(_STRUCT, self.so_far.groups) + self._entries
        footer = _encoded(_STRUCT, self._footer | {_ROWS: (_I64, self.so_far.rows), _GROUPS: (_LIST, groups)})
        self._write(footer + len(footer).to_bytes(4, "little") + _MAGIC)
        return self._hash.hexdigest()

    def _copy(self, source: BinaryIO, end: int) -> None:
        for at in range(source.seek(len(_MAGIC)), end, _BLOCK):
            self._write(source.read(min(_BLOCK, end - at)))

    def _write(self, data: bytes) -> None:
        self._target.write(data)
        self._hash.update(data)


def _seek_footer(source: BinaryIO) -> int:
    source.seek(-8, os.SEEK_END)
    return source.seek(-8 - int.from_bytes(source.read(4), "little"), os.SEEK_END)


def _move(group: _Struct, shift: int) -> None:
    def move(struct: _Struct, *numbers: int) -> None:
        for number in numbers:
            if number in struct and struct[number][1]:  # An offset of 0 stands for none.
                struct[number] = _I64, struct[number][1] + shift

    group.pop(_ORDINAL, None)
    move(group, _GROUP_OFFSET)
    for chunk in group[_COLUMNS][1][1]:
        for number in chunk.keys() - {_CHUNK_OFFSET, _CHUNK_ABOUT}:
            del chunk[number]
        move(chunk, _CHUNK_OFFSET)
        move(chunk[_CHUNK_ABOUT][1], *_PAGE_OFFSETS)


def _read_struct(source: BinaryIO, until: int | None = None) -> _Struct:
    """With `until`, it stops just before that field's value."""
    found: _Struct = {}
    number = 0
    while header := source.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _read(source, _I16)
        if number == until:
            break
        found[number] = kind, None if kind in (_TRUE, _FALSE) else _read(source, kind)
    return found


def _read(source: BinaryIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _read_varint(source)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _STRUCT:
        return _read_struct(source)
    if kind in (_LIST, _SET):
        inner, size = _read_list_header(source)
        return inner, [_read(source, inner) for _ in range(size)]
    if kind == _MAP:
        raise ReportError("a Parquet footer holds a map, which no version of the format has")
    return source.read(_read_varint(source) if kind == _BINARY else 8 if kind == _DOUBLE else 1)


def _read_list_header(source: BinaryIO) -> tuple[int, int]:
    size, kind = divmod(source.read(1)[0], 16)
    return kind, _read_varint(source) if size == 15 else size


def _read_varint(source: BinaryIO) -> int:
    value = shift = 0
    while (byte := source.read(1)[0]) & 128:
        value, shift = value | (byte & 127) << shift, shift + 7
    return value | byte << shift


def _encoded(kind: int, value: Any) -> bytes:
    if kind == _BINARY:
        return _varint(len(value)) + bytes(value)
    if isinstance(value, bytes):  # It is encoded already.
        return value
    if isinstance(value, int):
        return _varint((value << 1) ^ (value >> 63))
    if kind != _STRUCT:
        inner, items = value
        return _list_header(inner, len(items)) + b"".join(_encoded(inner, item) for item in items)
    out, last = io.BytesIO(), 0
    for number, (own, inside) in value.items():
        near = 0 < number - last <= 15
        out.write(bytes([(number - last) << 4 | own]) if near else bytes([own]) + _encoded(_I16, number))
        out.write(b"" if inside is None else _encoded(own, inside))
        last = number
    return out.getvalue() + b"\0"


def _list_header(kind: int, size: int) -> bytes:
    return bytes([size << 4 | kind]) if size < 15 else bytes([0xF0 | kind]) + _varint(size)


def _varint(value: int) -> bytes:
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])
