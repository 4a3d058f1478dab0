"""A file of finished work, from which a campaign resumes.

Each line is a CRC-32 in hexadecimal, a space, and JSON. The first says whose work it is, and the others are appended
as tasks finish. A line that a kill has cut short fails its check, and that task is done again.
"""

from __future__ import annotations

import base64
import contextlib
import errno
import json
import math
import os
import sys
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fitgraph._typing import Floats
from fitgraph.errors import InputError

FORMAT, VERSION = "fitgraph-checkpoint", 1
_MAX_HEADER_BYTES = 1 << 26
_SYNC_SECONDS = 5.0
# Another processor rounds differently, and a campaign may resume on one.
_ROUNDING = 1e-10

Where = str | os.PathLike[str]


class Checkpoint:
    """With no stream, it keeps nothing."""

    def __init__(self, stream: BinaryIO | None = None) -> None:
        self._stream, self._synced = stream, time.monotonic()

    @property
    def is_open(self) -> bool:
        return self._stream is not None

    def records(self) -> Iterator[Any]:
        """Those of earlier runs. Read them before adding any."""
        return filter(None, map(_parsed, self._stream or ()))

    def add(self, record: Mapping[str, Any]) -> None:
        if self._stream is None:
            return
        # The line break comes first, so that it also ends whatever a kill left unfinished.
        self._stream.write(b"\n" + _line(record))
        self._stream.flush()
        if time.monotonic() > self._synced + _SYNC_SECONDS:
            os.fsync(self._stream.fileno())
            self._synced = time.monotonic()


@contextlib.contextmanager
def opened(path: Where | None, fingerprint: Mapping[str, Any]) -> Iterator[Checkpoint]:
    """A file with another fingerprint is refused, by the key of the first entry that differs."""
    if path is None:
        yield Checkpoint()
        return
    first = _line({"format": FORMAT, "version": VERSION, "fingerprint": fingerprint})
    with _open(path, "a+b") as stream:
        _lock(stream, path)
        if (known := _fingerprint_in(stream, path)) is None:
            stream.truncate(0)
            stream.write(first)
            stream.flush()
        else:
            for key, own in _parsed(first)["fingerprint"].items():
                if not _agree(own, known.get(key)):
                    raise InputError(
                        f"The checkpoint '{path}' is of another run: it differs in its {key}. "
                        "Choose another file, or delete it to start again."
                    )
        yield Checkpoint(stream)
        os.fsync(stream.fileno())


def seed_in(path: Where | None) -> int | None:
    """So that a run which drew its own seed can resume."""
    if path is None or not _path(path).exists():
        return None
    with _open(path, "rb") as stream:
        return (_fingerprint_in(stream, path) or {}).get("seed")


def packed(array: Floats) -> str:
    return base64.b64encode(array.astype("<f8").tobytes()).decode()


def unpacked(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text), "<f8")


def _path(path: Where) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint= takes the path of a file, not {path!r:.60}.")
    return Path(path).expanduser()


def _open(path: Where, mode: str) -> BinaryIO:
    file = _path(path)
    if file.exists() and not file.is_file():
        raise InputError(f"The checkpoint '{path}' must be an ordinary file.")
    try:
        return file.open(mode)  # type: ignore[return-value]
    except OSError as error:
        raise InputError(f"Cannot open the checkpoint '{path}': {error.strerror or error}.") from error


def _lock(stream: BinaryIO, path: Where) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            # Nobody else can read a locked byte, so it is one far past the end.
            stream.seek(2**40)
            msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            # Unlike flock, this is not inherited by forked workers, which may outlive the run.
            fcntl.lockf(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some network file systems have no locks at all.
        if error.errno in (errno.EACCES, errno.EAGAIN):
            raise InputError(f"The checkpoint '{path}' is in use by another run.") from None


def _fingerprint_in(stream: BinaryIO, path: Where) -> dict[str, Any] | None:
    """None if the file is empty, or ends within its first line."""
    stream.seek(0)
    line, opening = stream.readline(_MAX_HEADER_BYTES), _line({"format": FORMAT})[8:-1]
    header = _parsed(line)
    if not line or (header is None and line[8:].startswith(opening) and not line.endswith(b"\n")):
        return None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"'{path}' is not a checkpoint, or its first line is damaged. Choose another file.")
    if header.get("version") != VERSION:
        raise InputError(f"The checkpoint '{path}' has version {header.get('version')}. Upgrade fitgraph to read it.")
    return dict(header["fingerprint"])


def _line(record: Mapping[str, Any]) -> bytes:
    text = json.dumps(record, separators=(",", ":")).encode()
    return b"%08x %s" % (zlib.crc32(text), text)


def _parsed(line: bytes) -> Any:
    check, _, text = line.rstrip(b"\r\n").partition(b" ")
    return json.loads(text) if text and check == b"%08x" % zlib.crc32(text) else None


def _agree(own: Any, known: Any) -> bool:
    if isinstance(own, list) and isinstance(known, list):
        return len(own) == len(known) and all(map(_agree, own, known))
    if isinstance(own, float) and isinstance(known, float):
        return math.isclose(own, known, rel_tol=_ROUNDING, abs_tol=_ROUNDING) or (math.isnan(own) and math.isnan(known))
    return bool(own == known)
