"""A card's text as lines of words, each of which knows its place."""

from __future__ import annotations

import contextlib
import json
import math
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.formats import sources
from fitgraph.formats.faults import reading

HEAD_KEYS = ("imax", "jmax", "kmax", "shapes", "bin", "observation", "process", "rate")
_HEAD_BYTES = 2**18
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Keeps sums of squares, and the powers of such numbers, finite.
_LARGEST = 1e30


@dataclass(frozen=True)
class Line:
    file: Path
    number: int
    words: tuple[str, ...]

    def error(self, message: object) -> InputError:
        return InputError(f"In '{self.file}', line {self.number}: {message}")

    def warn(self, message: str) -> None:
        warnings.warn(str(self.error(message)), FitgraphWarning, stacklevel=2)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this place to an error that has none."""
        try:
            yield
        except InputError as error:
            raise self.error(error) from None

    def real(self, word: str, what: str) -> float:
        if not is_number(word) or abs(float(word)) > _LARGEST:
            raise self.error(f"{what} must be a number within ±{_LARGEST:g}, not {word!r:.60}.")
        return float(word)

    def whole(self, word: str, what: str) -> int:
        if not (value := self.real(word, what)).is_integer():
            raise self.error(f"{what} must be a whole number, not {word!r:.60}.")
        return int(value)

    def bounds(self, words: tuple[str, ...]) -> tuple[float, float] | None:
        """From "[low,high]", if the words begin with that. Other words are a remark."""
        text = "".join(words)
        if not text.startswith("["):
            if words and is_number(words[0].partition(",")[0]):
                raise self.error(f"'{words[0]}' is one number too many. Write a range as [low,high].")
            return None
        if not (match := re.match(r"\[([^,\]]*),([^,\]]*)\]", text)):
            raise self.error(f"A range is written [low,high], not {text!r:.60}.")
        ends = {"-inf": -math.inf, "inf": math.inf, "+inf": math.inf}
        low, high = (ends.get(end) or self.real(end, "The end of a range") for end in match.groups())
        if low > high:
            raise self.error(f"The range {match[0]} runs backwards.")
        return low, high


def is_number(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word))


def is_datacard(source: Any) -> bool:
    """By its content, since cards and event files both end in .txt."""
    if (head := sources.head_of(source, _HEAD_BYTES)).startswith(sources.GZIP_MAGIC):
        with contextlib.suppress(zlib.error):
            head = zlib.decompressobj(31).decompress(head, _HEAD_BYTES)
    text = _decoded(head)
    if "\0" in text[:256] or text.lstrip().startswith(("{", "<")):
        return False
    firsts = {words[0].lower() for line in text.splitlines() if len(words := line.split(None, 1)) == 2}
    return len(firsts.intersection(HEAD_KEYS)) >= 2


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def read_lines(file: Path, keywords: Mapping[str, str]) -> list[Line]:
    """Without comments and rules, and with the user's keywords filled in."""
    with reading(file, "a datacard"):
        text = _decoded(sources.unpacked(sources.file_bytes(file), f"'{file}'"))
    for word in sorted(keywords, key=len, reverse=True):
        if f"${word}" not in text:
            raise InputError(f"There is no ${word} in '{file}'.")
        text = text.replace(f"${word}", keywords[word])
    rows = (row.partition("#")[0].split() for row in re.split(r"\r\n?|\n", text))
    lines = (Line(file, number, tuple(words)) for number, words in enumerate(rows, 1) if words)
    return [line for line in lines if not line.words[0].startswith("--") and "".join(line.words).strip("-=")]
