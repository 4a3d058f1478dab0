"""Reading JSON, and writing files so that a failure leaves the old one as it was."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from fitgraph.errors import InputError

MAX_JSON_BYTES = 2**28


def write(path: str | os.PathLike[str], data: bytes) -> None:
    file = Path(os.path.expanduser(path))
    try:
        _replace(file, data)
    except OSError as error:
        raise InputError(f"Cannot write '{file}': {error.strerror or error}.") from error


def _replace(file: Path, data: bytes) -> None:
    if file.exists() and not file.is_file():
        # A pipe or a device must not be replaced.
        file.write_bytes(data)
        return
    file = file.resolve()
    part = file.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with part.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if file.exists():
            shutil.copymode(file, part)
        part.replace(file)
    finally:
        part.unlink(missing_ok=True)


def read_json(path: str | os.PathLike[str]) -> Any:
    data = bytearray()
    try:
        with Path(path).expanduser().open("rb") as stream:
            # A pipe states no size, and one large read would reserve the whole limit even for a small file.
            size = os.fstat(stream.fileno()).st_size
            while size <= MAX_JSON_BYTES and (chunk := stream.read(2**20)):
                data += chunk
                size = max(size, len(data))
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror or error}.") from error
    if size > MAX_JSON_BYTES:
        raise InputError(f"'{path}' is larger than {MAX_JSON_BYTES >> 20} MB.")
    return parsed(data, f"'{path}'")


def parsed(text: str | bytes | bytearray, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None
