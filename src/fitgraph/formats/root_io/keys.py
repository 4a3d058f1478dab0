"""The keys of a ROOT file, and the bytes behind each.

uproot does the same, but importing it takes longer than most commands, and it needs a millisecond for each histogram.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Callable
from typing import IO, NamedTuple

_FOLDERS = ("TDirectory", "TDirectoryFile")
# From these versions on, positions take eight bytes.
_LARGE_FILE, _LARGE_RECORD = 1_000_000, 1000
_KEY, _BLOCK_HEADER = struct.Struct(">ihiIhh"), 9


class Key(NamedTuple):
    """`length` is that of its own header, which references within its object count too."""

    kind: str
    name: str
    cycle: int
    position: int
    length: int
    stored_size: int
    size: int


class Keys:
    """Damage is a ValueError, or whatever `struct` and the decompressors raise."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._size = stream, stream.seek(0, os.SEEK_END)
        header = self._bytes(0, 100)
        if not header.startswith(b"root"):
            raise ValueError("it does not begin as one")
        version, begin = struct.unpack_from(">ii", header, 4)
        layout = ">qqiiiBiqi" if version >= _LARGE_FILE else ">iiiiiBiii"
        *_, name_size, _, _, self._layouts_at, self._layouts_size = struct.unpack_from(layout, header, 12)
        self.top = self._listed(begin + name_size)

    def _bytes(self, position: int, size: int) -> bytes:
        if not 0 <= position <= position + size <= self._size:
            raise ValueError(f"it has {self._size:,} bytes, and refers to {size:,} at {position:,}")
        self._stream.seek(position)
        return self._stream.read(size)

    def _listed(self, position: int) -> dict[str, Key]:
        """The latest cycle of each key of the folder there."""
        version, _, _, size, _ = struct.unpack(">hIIii", self._bytes(position, 18))
        places = struct.Struct(">qqq" if version > _LARGE_RECORD else ">iii")
        if not (start := places.unpack(self._bytes(position + 18, places.size))[2]):
            return {}
        data, found = self._bytes(start, size), dict[str, Key]()
        at = _key_at(data, 0)[1]
        (count,), at = struct.unpack_from(">i", data, at), at + 4
        for _ in range(count):
            key, at = _key_at(data, at)
            if key.cycle >= found.get(key.name, key).cycle:
                found[key.name] = key
        return found

    def everywhere(self) -> dict[str, Key]:
        """By their paths."""
        found, seen, waiting = {}, set(), [*reversed(self.top.items())]
        while waiting:
            path, key = waiting.pop()
            found[path] = key
            if key.kind in _FOLDERS and key.position not in seen:
                seen.add(key.position)
                inner = self._listed(key.position + key.length)
                waiting += ((f"{path}/{name}", each) for name, each in reversed(inner.items()))
        return found

    def of_layouts(self) -> Key:
        """That of the list of TStreamerInfo."""
        return _key_at(self._bytes(self._layouts_at, min(self._layouts_size, 1000)), 0)[0]

    def content(self, key: Key) -> bytes:
        data = self._bytes(key.position + key.length, key.stored_size - key.length)
        if len(data) >= key.size:
            return data[: key.size]
        blocks, at, left = [], 0, key.size
        while left:
            method, start = data[at : at + 2], at + _BLOCK_HEADER
            stored, size = (int.from_bytes(data[at + i : at + i + 3], "little") for i in (3, 6))
            if method not in _DECOMPRESSORS or not 0 < size <= left:
                raise ValueError(f"'{key.name}' is compressed in an unknown way")
            blocks.append(_DECOMPRESSORS[method](data[start : start + stored], size))
            if len(blocks[-1]) != size:
                raise ValueError(f"'{key.name}' is not as long as it says")
            at, left = start + stored, left - size
        return b"".join(blocks)


def _key_at(data: bytes, at: int) -> tuple[Key, int]:
    """And where it ends."""
    stored_size, version, size, _, length, cycle = _KEY.unpack_from(data, at)
    width, at, texts = 8 if version > _LARGE_RECORD else 4, at + _KEY.size, []
    position, at = int.from_bytes(data[at : at + width]), at + 2 * width
    for _ in "class", "name", "title":
        count, at = (data[at], at + 1) if data[at] < 255 else (int.from_bytes(data[at + 1 : at + 5]), at + 5)
        texts.append(data[at : at + count].decode(errors="replace"))
        at += count
    return Key(texts[0], texts[1], cycle, position, length, stored_size, size), at


def _zlib(block: bytes, size: int) -> bytes:
    # A byte to spare, so that the checksum is reached.
    found = (stream := zlib.decompressobj()).decompress(block, size + 1)
    return found if stream.eof else b""


def _lzma(block: bytes, size: int) -> bytes:
    import lzma

    found = (stream := lzma.LZMADecompressor()).decompress(block, size + 1)
    return found if stream.eof else b""


def _lz4(block: bytes, size: int) -> bytes:
    import cramjam
    import xxhash

    if xxhash.xxh64_digest(block[8:]) != block[:8]:
        raise ValueError("a checksum is wrong")
    return bytes(cramjam.lz4.decompress_block(block[8:], output_len=size))


def _zstd(block: bytes, size: int) -> bytes:
    import cramjam

    found = bytearray(size)
    return bytes(found[: cramjam.zstd.decompress_into(block, found)])


_DECOMPRESSORS: dict[bytes, Callable[[bytes, int], bytes]] = {b"ZL": _zlib, b"XZ": _lzma, b"L4": _lz4, b"ZS": _zstd}
