"""The head of a card, down to its rates."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from fitgraph._iterables import first_of
from fitgraph.formats.datacard.card import Card, Column
from fitgraph.formats.datacard.lines import HEAD_KEYS, Line, is_number

_MAX_LINES = {"imax": 1, "jmax": 1, "kmax": 1, "bin": 2, "observation": 1, "process": 2}


class Head:
    """The lines by their first word, and the `rest` that follow the rates."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines: dict[str, list[Line]] = {key: [] for key in HEAD_KEYS}
        firsts = {line.words[0] for line in lines}
        for index, line in enumerate(lines):
            # In a card that has a 'rate' line, "Rate of fakes" is a remark.
            key = line.words[0] if line.words[0].lower() in firsts else line.words[0].lower()
            if key in HEAD_KEYS:
                self._lines[key].append(line)
            elif any(self._lines.values()):
                line.warn(
                    f"The line is skipped, as by Combine, since {line.words[0]!r:.60} is none of "
                    f"{', '.join(HEAD_KEYS)}. Begin a remark with #, and put nuisances after the rates."
                )
            if key == "rate":
                self.rest = lines[index + 1 :]
                break
        else:
            raise lines[-1].error("The card ends without a 'rate' line.")
        for key, most in _MAX_LINES.items():
            if (extra := first_of(self._lines[key][most:])) is not None:
                raise extra.error(f"This is one '{key}' line too many.")

    def check_count(self, key: str, found: int, what: str) -> None:
        for line in self._lines[key]:
            word = "".join(line.words[1:2])
            if word != "*" and line.whole(word, key) != found:
                raise line.error(f"{key} is {word}, and the number of {what} is {found}. Correct it, or write *.")

    def card(self) -> Card:
        rate_line = self._lines["rate"][0]
        columns, signals = self._columns(rate_line)
        rates = dict(zip(columns, _numbers(rate_line, len(columns), "rate", "columns"), strict=True))
        observed = self._observed(dict.fromkeys(column.channel for column in columns))
        self.check_count("imax", len(observed), "channels")
        self.check_count("jmax", len({column.process for column in columns}) - 1, "processes less one")
        return Card(rate_line, (*self._lines["observation"], rate_line)[0], observed, rates, signals, self._shapes())

    def _columns(self, rate_line: Line) -> tuple[list[Column], set[str]]:
        if not self._lines["bin"] or len(self._lines["process"]) < 2:
            raise rate_line.error("The rates need a 'bin' line and two 'process' lines, of names and of numbers.")
        bins, (names, numbers) = self._lines["bin"][-1], self._lines["process"]
        if all(map(is_number, names.words[1:])) and not all(map(is_number, numbers.words[1:])):
            names, numbers = numbers, names
        if len(names.words) != len(bins.words) or len(bins.words) == 1:
            count = len(bins.words) - 1
            raise names.error(f"There are {len(names.words) - 1} processes for the {count} bins of line {bins.number}.")
        columns: dict[Column, None] = {}
        is_signal: dict[str, bool] = {}
        indices = _numbers(numbers, len(bins.words) - 1, "process number", "columns")
        for column, index in zip(map(Column, bins.words[1:], names.words[1:]), indices, strict=True):
            if column in columns:
                raise names.error(f"There are two columns for {column}.")
            if is_signal.setdefault(column.process, index <= 0) != (index <= 0):
                raise numbers.error(f"'{column.process}' is a signal in one channel and a background in another.")
            columns[column] = None
        return list(columns), {process for process, signal in is_signal.items() if signal}

    def _observed(self, channels: dict[str, None]) -> dict[str, float | None]:
        if len(self._lines["bin"]) == 2:
            listed, used = self._lines["bin"]
            stated = dict.fromkeys(listed.words[1:])
            if (name := first_of(name for name in channels if name not in stated)) is not None:
                raise used.error(f"The channel '{name}' is not among those of line {listed.number}.")
            if (name := first_of(name for name in stated if name not in channels)) is not None:
                raise listed.error(f"The channel '{name}' has no processes.")
            if len(listed.words) - 1 != len(channels):
                raise listed.error("A channel is listed twice.")
            channels = stated
        observed: dict[str, float | None] = dict.fromkeys(channels)
        for line in self._lines["observation"]:
            for name, count in zip(channels, _numbers(line, len(channels), "observation", "channels"), strict=True):
                if count < 0 and count != -1:
                    raise line.error(f"The observation of '{name}' is negative ({count:g}).")
                observed[name] = None if count == -1 else count
        return observed

    def _shapes(self) -> dict[Column, Line]:
        found: dict[Column, Line] = {}
        for line in self._lines["shapes"]:
            if len(line.words) < 5 and line.words[3:] != ("FAKE",):
                raise line.error("Expected 'shapes PROCESS CHANNEL FILE HISTOGRAM [VARIATION]', or FAKE for the file.")
            column = Column(line.words[2], line.words[1])
            if (first := found.setdefault(column, line)) is not line:
                raise line.error(f"Line {first.number} already gives the shapes of {column}.")
        return found


def _numbers(line: Line, count: int, what: str, of: str) -> list[float]:
    """Words after them are a remark."""
    numbers = [line.real(word, f"Each {what}") for word in line.words[1 : count + 1]]
    if (found := len(numbers) + len(list(itertools.takewhile(is_number, line.words[count + 1 :])))) != count:
        raise line.error(f"There are {found} {what}s for {count} {of}.")
    return numbers
