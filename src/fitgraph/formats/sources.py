"""The bytes of a file, of standard input or of a member of an archive, within limits on their size."""

from __future__ import annotations

import contextlib
import gzip
import io
import os
import re
import shutil
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from fitgraph.errors import InputError
from fitgraph.formats.faults import reading
from fitgraph.model.data.columns import list_names

MAX_BYTES = 2**30
MAX_COMPRESSED_BYTES = 2**28
MAX_XML_BYTES = 2**26
MAX_MEMBERS = 10_000
# Published files expand about 20-fold. This refuses most that are too large long before they are unpacked.
MAX_EXPANSION = 400
EXPANSION_CHECKED_FROM = 2**26

GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 2**20


class Content(NamedTuple):
    data: bytes
    # As messages name it.
    label: str
    # None for standard input and for members of archives.
    path: Path | None = None


def split_member(source: Any) -> tuple[Path, str | None]:
    """The file, and the member that "archive.tar.gz:member" names."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path or parsed JSON, and got {source!r:.60}.")
    return split_part(os.fsdecode(source), r"tar\.gz|tgz|tar")


def split_root(source: Any) -> tuple[Path, str | None]:
    """The file, and the key that "file.root:key" names."""
    return split_part(os.fsdecode(source), "root")


def is_root(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and head_of(split_root(source)[0], 5) == b"root\0"


def split_part(name: str, extensions: str) -> tuple[Path, str | None]:
    """A local file, and what follows the colon if the file has one of these `extensions`, a regular expression."""
    if "://" in name:
        raise InputError(f"'{name}' is a URL, and only local files are read. Download it first.")
    match = re.fullmatch(rf"(.+\.(?:{extensions})):(.+)", name, re.IGNORECASE)
    file, part = match.groups() if match and not os.path.exists(name) else (name, None)
    return Path(os.path.expanduser(file)), part


def head_of(source: Any, size: int = 4096) -> bytes:
    """Empty unless it is the path of a readable file. Looking into a pipe would use up its bytes."""
    if isinstance(source, str | os.PathLike) and os.path.isfile(file := os.path.expanduser(source)):
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            return stream.read(size)
    return b""


def read(source: Any, kind: str, is_wanted: Callable[[bytes], bool]) -> Content:
    """The unpacked content. Of an archive, that of the member named, or else of the only one that `is_wanted`."""
    path, member = split_member(source)
    piped = os.fspath(source) == "-"
    label = "standard input" if piped else f"'{path}'"
    with reading(path, f"a {kind}"):
        data = unpacked(_limited(sys.stdin.buffer, label) if piped else file_bytes(path), label)
        if data[257:262] == b"ustar" and b"\0" in data[:512]:
            return _from_archive(data, path, member, kind, is_wanted)
    if member is not None:
        raise InputError(f"{label} is not a tar archive, so it has no member '{member}'.")
    if not data or data.isspace():
        raise InputError(f"There is no {kind} in {label}, which is empty.")
    return Content(data, label, None if piped else path)


def file_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"'{path}' is a directory. Name one file in it.")
    with path.open("rb") as stream:
        head, size = stream.peek(2), path.stat().st_size
        if is_xml(head):
            check_xml_size(size, f"'{path}'")
        check_size(size, f"'{path}'", compressed=head.startswith(GZIP_MAGIC))
        return _limited(stream, f"'{path}'")


def check_size(size: int, label: str, *, compressed: bool = False) -> None:
    most = MAX_COMPRESSED_BYTES if compressed else MAX_BYTES
    if size > most:
        raise InputError(f"{label} is over the limit of {most / 2**20:g} MiB {'' if compressed else 'un'}compressed.")


def check_expansion(size: int, packed_size: int, label: str) -> None:
    if size > max(EXPANSION_CHECKED_FROM, MAX_EXPANSION * packed_size):
        raise InputError(f"{label} expands over the limit of {MAX_EXPANSION} times. If it is sound, unpack it.")


def is_xml(data: bytes) -> bool:
    # Byte order marks and the zeros of UTF-16 come first too.
    return data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def check_xml_size(size: int, label: str) -> None:
    if size > MAX_XML_BYTES:
        raise InputError(f"{label} is over the limit of {MAX_XML_BYTES / 2**20:g} MiB for an XML file.")


def _chunks(stream: IO[bytes] | gzip.GzipFile, label: str) -> Iterator[bytes]:
    size, head = 0, b""
    while chunk := stream.read(_CHUNK):
        size, head = size + len(chunk), head or chunk[:4096]
        (check_xml_size if is_xml(head) else check_size)(size, label)
        yield chunk


def _limited(stream: IO[bytes], label: str) -> bytes:
    whole = io.BytesIO()
    whole.writelines(_chunks(stream, label))
    return whole.getvalue()


def unpacked(data: bytes, label: str) -> bytes:
    if not data.startswith(GZIP_MAGIC):
        return data
    check_size(len(data), label, compressed=True)
    packed, whole = io.BytesIO(data), io.BytesIO()
    with gzip.GzipFile(fileobj=packed) as stream:
        for chunk in _chunks(stream, label):
            # The rest is only measured. gzip reads ahead, which can hide 100 MiB of expansion from the check.
            if stream.tell() <= EXPANSION_CHECKED_FROM:
                whole.write(chunk)
            check_expansion(stream.tell(), packed.tell(), label)
        if stream.tell() > whole.tell():
            stream.seek(whole.tell())
            shutil.copyfileobj(stream, whole)
    return whole.getvalue()


def _from_archive(data: bytes, path: Path, name: str | None, kind: str, is_wanted: Callable[[bytes], bool]) -> Content:
    found: dict[str, bytes] = {}
    names, total = [], 0
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            if count > MAX_MEMBERS:
                raise InputError(f"'{path}' is over the limit of {MAX_MEMBERS:,} members.")
            own = member.name.removeprefix("./")
            # macOS adds a "._" companion to each file.
            if (
                not member.isfile()
                or Path(own).name.startswith("._")
                or not own.lower().endswith((".json", ".json.gz"))
            ):
                continue
            names.append(own)
            if name is not None and not f"/{own}".endswith(f"/{name.removeprefix('./')}"):
                continue
            check_size(total + member.size, f"'{path}'")
            stream = archive.extractfile(member)
            content = unpacked(stream.read() if stream else b"", f"'{path}:{own}'")
            total += len(content)
            check_size(total, f"'{path}'")
            if name is not None or is_wanted(content):
                found[own] = content
    if not found:
        missing = kind if name is None else f"member '{name}'"
        raise InputError(f"There is no {missing} in '{path}'. Its JSON files are: {list_names(names) or 'none'}.")
    first = next(iter(found))
    if len(found) > 1:
        raise InputError(
            f"There is more than one {kind} in '{path}': {list_names(list(found))}. Choose one, as in '{path}:{first}'."
        )
    return Content(found[first], f"'{path}:{first}'")
