"""Combine's physics models, which say what scales each process."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fitgraph.errors import InputError
from fitgraph.formats.datacard.card import Card, Column, Derived
from fitgraph.formats.datacard.lines import is_number
from fitgraph.likelihood.combine.parts import CardParameter, free
from fitgraph.model.formula.parser import parse_formula

_VARIABLE = re.compile(r"\s*([\w.]+)(?:\[([^\]]*)\])?\s*(?:,|$)")
_UPPER_BOUNDS = {"ggH": 4.0, "qqH": 10.0, "VH": 20.0, "WH": 20.0, "ZH": 20.0, "ttH": 20.0}
_FAMILIES = {"ggH": "ggH bbH", "qqH": "qqH", "ttH": "ttH tHq tHW", "VH": "VH WH ZH ggZH WPlusH WMinusH"}


@dataclass
class Physics:
    """`strengths` names a parameter for each column that has one. `pois` are those of interest."""

    strengths: dict[Column, str] = field(default_factory=dict)
    parameters: dict[str, CardParameter] = field(default_factory=dict)
    pois: list[str] = field(default_factory=list)

    def declare(self, text: str) -> list[str]:
        """As RooFit's factory reads "a[1,0,4],b[2],c". Returns the names."""
        if _VARIABLE.sub("", text):
            raise InputError(f"Expected variables such as r[1,0,10], not {text!r:.60}.")
        for name, numbers in (each for each in _VARIABLE.findall(text) if each[1]):
            if not all(is_number(each.strip()) for each in numbers.split(",")) or numbers.count(",") > 2:
                raise InputError(
                    f"Expected {name}[VALUE], {name}[LOW,HIGH] or {name}[VALUE,LOW,HIGH], not [{numbers:.60}]."
                )
            given = list(map(float, numbers.split(",")))
            low, high = given[-2:] if given[1:] else (-math.inf, math.inf)
            start = (low + high) / 2 if len(given) == 2 else min(max(given[0], low), high)
            self.parameters.setdefault(name, free(name, start, (low, high), len(given) == 1))
        return [name for name, _ in _VARIABLE.findall(text)]


def physics_of(card: Card, model: str, options: Sequence[str]) -> Physics:
    """It may add formulas to the card, and turn processes off."""
    if (name := model.rpartition(":")[2]) not in _MODELS:
        raise InputError(
            f"The physics model {name!r:.60} is not among {', '.join(_MODELS)}. In Python, give fg.load scale=."
        )
    physics, own = Physics(), []
    for key, _, value in (each.partition("=") for each in options):
        if key == "higgsMassRange":
            physics.declare(f"MH[{value}]")
        elif key != "verbose":
            own.append((key, value))
    _MODELS[name](card, physics, own)
    physics.pois += ["MH"] * ("MH" in physics.parameters and "MH" not in physics.pois)
    return physics


def _multi_signal(card: Card, physics: Physics, options: list[tuple[str, str]]) -> None:
    """The last map that matches a column wins. One that none matches is not scaled."""
    chosen: dict[Column, str] = {}
    turned_off = [("map", f".*/({value.replace(',', '|')}):0") for key, value in options if key == "turnoff"]
    for key, value in [each for each in options if each[0] != "turnoff"] + turned_off:
        patterns, colon, target = value.partition(":")
        if key != "map" or not colon:
            raise InputError(
                f"multiSignalModel takes map=PATTERN:NAME[START,LOW,HIGH] and turnoff=, not '{key:.60}={value:.60}'."
            )
        name, is_formula, text = target.partition("=")
        if is_formula:
            card.definitions[name] = _factory(card, physics, text.replace(";", ":"))
        elif target not in ("0", "1"):
            name = physics.declare(target)[0]
            physics.pois += [name] * (name in physics.parameters and name not in physics.pois)
        try:
            matched = [c for c in card.rates if any(re.match(each, "/".join(c)) for each in patterns.split(","))]
        except re.error as error:
            raise InputError(f"{patterns!r:.60} is not a regular expression: {error}.") from None
        chosen |= dict.fromkeys(matched, name)
    for column, name in chosen.items():
        if name == "0":
            card.rates[column] = 0.0
        elif name in card.definitions and name not in physics.parameters:
            card.factors.setdefault(column, {})[name] = card.rate_line
        elif name in physics.parameters:
            physics.strengths[column] = name
        elif name != "1":
            raise InputError(f"'{name}' needs a start and a range in one of its maps, as in {name}[1,0,10].")


def _factory(card: Card, physics: Physics, text: str) -> Derived:
    if match := re.fullmatch(r"""expr::\w+\(\s*(["'])(.*)\1\s*,(.*)\)""", text):
        return Derived(card.rate_line, parse_formula(match[2]), tuple(physics.declare(match[3])))
    if match := re.fullmatch(r"(prod|sum)::\w+\((.*)\)", text):
        names = physics.declare(match[2])
        formula = ("*" if match[1] == "prod" else "+").join(n if is_number(n) else f"@{k}" for k, n in enumerate(names))
        if not any(map(is_number, names)):
            return Derived(card.rate_line, parse_formula(formula), tuple(names))
    raise InputError(
        f"""Expected expr::NAME("FORMULA",ARGUMENTS), or prod:: or sum:: of variables, not {text!r:.60}."""
    )


def _floating_cross_sections(card: Card, physics: Physics, options: list[tuple[str, str]]) -> None:
    given = dict(options)
    if unknown := given.keys() - {"modes", "poi", "ttH", *(f"{mode}Range" for mode in _UPPER_BOUNDS)}:
        raise InputError(f"floatingXSHiggs has no option {min(unknown)!r:.60}.")
    modes = [each for each in given.get("modes", ",".join(_FAMILIES)).split(",") if each != "ttH" or "ttH" not in given]
    if unknown := set(modes) - _UPPER_BOUNDS.keys():
        raise InputError(f"The mode {min(unknown)!r:.60} is not among {', '.join(_UPPER_BOUNDS)}.")
    for mode in modes:
        physics.declare(f"r_{mode}[1,{given.get(f'{mode}Range', f'0:{_UPPER_BOUNDS[mode]}').replace(':', ',')}]")
    physics.pois = [f"r_{mode}" for mode in (given["poi"].split(",") if "poi" in given else modes)]
    families = {production: family for family, listed in _FAMILIES.items() for production in listed.split()}
    for column in (each for each in card.rates if each.process in card.signals):
        if (family := families.get(column.process.split("_")[0])) is None:
            raise InputError(f"The name of {column} does not begin with one of {', '.join(families)}.")
        if (family := given.get("ttH", family) if family == "ttH" else family) in modes:
            physics.strengths[column] = f"r_{family}"


_MODELS = {"multiSignalModel": _multi_signal, "floatingXSHiggs": _floating_cross_sections}
