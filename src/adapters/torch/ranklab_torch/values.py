"""Encoded values (docs/isolation.md)."""

from __future__ import annotations

import struct
from typing import Any

HEADER = b"\xb7\x01"
NIL, FALSE, TRUE, INTEGER, FLOAT, STRING, TABLE, ERROR = range(8)
SHORT_STRING, SMALL_INTEGER = 0x40, 0x80


class Table(list[Any]):
    """A decoded table: its items, and its other pairs. Strings are bytes, but for keys."""

    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[Any, Any] = {}

    def text(self, name: str) -> str:
        return bytes(self.fields.get(name, b"")).decode(errors="replace")


def _count(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(out) + bytes([number])


def _put(out: list[bytes], value: Any) -> None:
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if value is None or isinstance(value, bool):
        out.append(bytes([NIL if value is None else FALSE + value]))
    elif isinstance(value, int) and 0 <= value < SMALL_INTEGER:
        out.append(bytes([SMALL_INTEGER + value]))
    elif isinstance(value, int):
        out.append(bytes([INTEGER]) + _count(2 * value if value >= 0 else -2 * value - 1))
    elif isinstance(value, float):
        out.append(struct.pack("<Bd", FLOAT, value))
    elif isinstance(value, bytes) and len(value) < SMALL_INTEGER - SHORT_STRING:
        out += bytes([SHORT_STRING + len(value)]), value
    elif isinstance(value, bytes):
        out += bytes([STRING]) + _count(len(value)), value
    elif isinstance(value, dict):
        names = sorted(name for name in value if value[name] is not None)
        out.append(bytes([TABLE, 0]) + _count(len(names)))
        for name in names:
            _put(out, name)
            _put(out, value[name])
    else:
        out.append(bytes([TABLE]) + _count(len(value)) + _count(0))
        for item in value:
            _put(out, item)


def encode(value: Any) -> bytes:
    """A dict has ASCII names, and loses those whose value is None. A list holds no None."""
    out = [HEADER]
    _put(out, value)
    return b"".join(out)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, length: int) -> bytes:
        self.at += length
        if self.at > len(self.data):
            raise ValueError("an encoded value is cut short")
        return self.data[self.at - length : self.at]

    def count(self) -> int:
        number = shift = 0
        while True:
            byte = self.take(1)[0]
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number

    def value(self) -> Any:
        tag = self.take(1)[0]
        if tag >= SMALL_INTEGER:
            return tag - SMALL_INTEGER
        if tag >= SHORT_STRING or tag == STRING:
            return self.take(self.count() if tag == STRING else tag - SHORT_STRING)
        if tag == INTEGER:
            twice = self.count()
            return ~(twice >> 1) if twice & 1 else twice >> 1
        if tag == FLOAT:
            return struct.unpack("<d", self.take(8))[0]
        if tag in (TABLE, ERROR):
            return self.table()
        if tag > TRUE:
            raise ValueError("an encoded value has an unknown type")
        return None if tag == NIL else tag == TRUE

    def table(self) -> Table:
        table, items, pairs = Table(), self.count(), self.count()
        table.extend(self.value() for _ in range(items))
        for _ in range(pairs):
            key = self.value()
            key = key.decode(errors="surrogateescape") if isinstance(key, bytes) else repr(key)
            table.fields[key] = self.value()
        return table


def decode(data: bytes) -> Any:
    """Raises ValueError for malformed bytes."""
    reader = _Reader(data)
    if reader.take(len(HEADER)) != HEADER:
        raise ValueError("the bytes are no encoded value")
    return reader.value()
