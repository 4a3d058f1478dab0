"""A bounded store of checksummed files on disk."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import zlib
from pathlib import Path

# The last byte is the format version.
_HEADER = b"fitgraph kernel\x01"
_SUFFIX = ".kernel"
MAX_BYTES_ON_DISK = 256 * 2**20


def folder() -> Path:
    if chosen := os.environ.get("FITGRAPH_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("fitgraph")


def _seal(key: str, content: bytes) -> bytes:
    return _HEADER + hashlib.sha256(key.encode() + content).digest()


def read(key: str) -> bytes | None:
    """What was written under the key, or None if the file is missing, unreadable or damaged."""
    path = folder() / (key + _SUFFIX)
    try:
        whole = path.read_bytes()
    except OSError:
        return None
    content = whole[len(_seal("", b"")) :]
    if whole != _seal(key, content) + content:
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return content


def write(key: str, content: bytes) -> None:
    """Store the content if the folder allows. Readers see the whole file or none of it."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, part = tempfile.mkstemp(dir=folder(), suffix=".part" + _SUFFIX)
        try:
            with open(handle, "wb") as file:
                file.write(_seal(key, content) + content)
            os.replace(part, folder() / (key + _SUFFIX))
        except OSError:
            os.unlink(part)
            raise
        # Listing a full folder takes longer than a compilation, so do it about once for each 1% that is written.
        if zlib.crc32(key.encode()) / 2**32 < 100 * len(content) / MAX_BYTES_ON_DISK:
            trim(MAX_BYTES_ON_DISK)


def trim(most_bytes: int) -> None:
    """Remove the files that were used longest ago."""
    files = []
    for path in folder().glob("*" + _SUFFIX):
        with contextlib.suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        most_bytes -= size
        if most_bytes < 0:
            with contextlib.suppress(OSError):
                path.unlink()
