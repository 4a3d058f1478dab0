"""Sizes and colours that follow the active matplotlib style."""

from __future__ import annotations

import itertools
from typing import Any

import matplotlib as mpl
from matplotlib.colors import to_hex, to_rgb
from matplotlib.font_manager import FontProperties

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, SKY, ORANGE = "#0072b2", "#d55e00", "#56b4e9", "#e69f00"
CURVE_COLOURS = (BLUE, VERMILION, "#009e73", "#cc79a7", ORANGE, SKY)
# Petroff's ten, which are meant for stacks.
_PETROFF = "#3f90da #ffa90e #bd1f01 #94a4a2 #832db6 #a96b59 #e76300 #b9ac70 #717581 #92dadd"
STACK_COLOURS = tuple(_PETROFF.split())
_PURPLE = "#832db6"
# The bands of one and two standard deviations, as they are usually drawn.
GREEN, YELLOW = "#7fcf8f", "#ffe680"
# For what is wrong.
RED = "#d62728"


def font_size(key: Any) -> float:
    """In points, of a setting such as "legend.fontsize"."""
    return FontProperties(size=mpl.rcParams[key]).get_size_in_points()


def scaled(size: float) -> float:
    """A length that suits matplotlib's default text, for the style's. Not every style sets `font.size`."""
    return size * font_size("xtick.labelsize") / 10


def thick(width: float) -> float:
    """The same for a line, which should grow more slowly than text."""
    return float(width * scaled(1) ** 0.6)


def panel_size(height: float = 1.0) -> tuple[float, float]:
    """The style's figure size, made taller by the factor `height` unless it is square already."""
    wide, tall = mpl.rcParams["figure.figsize"]
    return wide, max(tall, min(tall * height, wide))


def points(size: float = 3.0) -> dict[str, Any]:
    """How `errorbar` draws data."""
    return {"fmt": "o", "color": "black", "markersize": scaled(size), "elinewidth": thick(0.9)}


def cross(colour: str = "black") -> dict[str, Any]:
    """How `plot` marks a best fit."""
    return {"marker": "x", "ls": "none", "color": colour, "markersize": scaled(6), "markeredgewidth": thick(1.3)}


def palette(count: int, default: tuple[str, ...] = CURVE_COLOURS) -> list[str]:
    """The style's colour cycle, or `default` if it has matplotlib's own. Further colours and then tints follow."""
    cycle = mpl.rcParams["axes.prop_cycle"]
    own = default if cycle == mpl.rcParamsDefault["axes.prop_cycle"] else cycle.by_key().get("color", default)
    # Black is for the data.
    colours = [each for each in dict.fromkeys(map(to_hex, own)) if each != "#000000"]
    colours += [new for new in STACK_COLOURS if all(_distance(new, old) > 0.3 for old in colours)]
    return list(itertools.islice(itertools.cycle([*colours, *(tint(each, 0.5) for each in colours)]), count))


def stack_palette(backgrounds: int, signals: int) -> list[str]:
    """For the backgrounds from the top down, and then for the signals.

    The first signal is red, or purple if the style begins with something like red. Colours like its own come last.
    """
    colours = palette(max(backgrounds + signals, 20), STACK_COLOURS)
    if signals:
        strong = RED if all(_distance(RED, each) > 0.6 for each in colours[:2]) else _PURPLE
        colours.sort(key=lambda each: _distance(strong, each) < 0.5)
        colours.insert(backgrounds, strong)
    return colours[: backgrounds + signals]


def main_colour() -> str:
    return palette(1)[0]


def tint(colour: str, white: float) -> str:
    red, green, blue = (white + (1 - white) * each for each in to_rgb(colour))
    return to_hex((red, green, blue))


def _distance(first: str, second: str) -> float:
    return sum(abs(a - b) for a, b in zip(to_rgb(first), to_rgb(second), strict=True))
