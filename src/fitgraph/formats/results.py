"""A fit's result as strict JSON, in which a number that is not finite is null."""

from __future__ import annotations

import json
import math
from typing import Annotated, Any

import msgspec
import numpy as np

from fitgraph._iterables import first_of
from fitgraph.errors import InputError
from fitgraph.inference.fit.summary import Minimum, Summary
from fitgraph.model.density.blinding import Blinding
from fitgraph.model.variables import ByName

FORMAT, VERSION = "fitgraph.result", 1

Number = float | None
Count = Annotated[int, msgspec.Meta(ge=0)]


class _Blinding(msgspec.Struct):
    width: Annotated[float, msgspec.Meta(gt=0)]
    check: str


class _Minimum(msgspec.Struct):
    fval: Number
    values: dict[str, Number]


class _Document(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    valid: bool
    values: dict[str, Number]
    errors: dict[str, Number]
    fixed: list[str]
    at_bound: list[str]
    blind: dict[str, _Blinding]
    problems: list[str]
    notes: list[str]
    fval: Number
    edm: Number
    events: Count
    events_outside: Count
    minimizer: str
    other_minima: list[_Minimum]
    names: list[str]
    covariance: list[list[Number]]


def json_of(result: Summary) -> str:
    document = _Document(
        valid=result.valid,
        values=dict(result.values),
        errors=dict(result.errors),
        fixed=list(result.fixed),
        at_bound=list(result.at_bound),
        blind={each.name: _Blinding(each.width, each.check) for each in result._blindings},
        problems=list(result.problems),
        notes=list(result.notes),
        fval=float(result.fval),
        edm=float(result.edm),
        events=result.events,
        events_outside=result.events_outside,
        minimizer=result.minimizer,
        other_minima=[_Minimum(float(fval), dict(values)) for fval, values in result.minima[1:]],
        names=list(result.names),
        covariance=result.covariance.tolist(),
    )
    # msgspec writes null for NaN. One line for each key keeps a large matrix from taking a line for each number.
    content = msgspec.json.decode(msgspec.json.encode(document, enc_hook=str))
    return "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in content.items()) + "\n}"


def summary_from(content: dict[str, Any]) -> Summary:
    if content.get("version") != VERSION:
        raise InputError(f"It is a result of version {content.get('version')!r}, and this fitgraph reads {VERSION}.")
    try:
        document = msgspec.convert(content, _Document)
        # JSON can spell half of a surrogate pair, which could be neither printed nor saved again.
        msgspec.json.encode(document)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(f"It is not a valid result: {error}.") from None
    names = document.names
    _check(document)
    values, fval = _numbers(document.values, names), _number(document.fval)
    covariance = np.array(document.covariance, float).reshape(len(names), len(names))
    covariance.flags.writeable = False
    others = (Minimum(_number(each.fval), _numbers(each.values, names)) for each in document.other_minima)
    return Summary(
        values=values,
        errors=_numbers(document.errors, names),
        _covariance=covariance,
        fval=fval,
        edm=_number(document.edm),
        fixed=tuple(document.fixed),
        at_bound=tuple(document.at_bound),
        problems=tuple(document.problems),
        notes=tuple(document.notes),
        events=document.events,
        events_outside=document.events_outside,
        minima=(Minimum(fval, dict(values)), *others),
        minimizer=document.minimizer,
        _blindings=tuple(Blinding(name, each.width, each.check) for name, each in document.blind.items()),
    )


def _check(document: _Document) -> None:
    names, count = set(document.names), len(document.names)
    mappings = [document.values, document.errors, *(each.values for each in document.other_minima)]
    if len(names) != count or any(each.keys() != names for each in mappings):
        raise InputError("Its 'values' and 'errors' must have each of its 'names' once.")
    if (name := first_of({*document.fixed, *document.at_bound, *document.blind} - names)) is not None:
        raise InputError(f"It marks '{name}', which is not among its 'names'.")
    if [len(row) for row in document.covariance] != [count] * count:
        raise InputError(f"Its 'covariance' must have {count} rows of {count} numbers.")
    if document.valid == bool(document.problems):
        raise InputError("It must be 'valid' if it has no 'problems', and only then.")


def _number(value: Number) -> float:
    return math.nan if value is None else value


def _numbers(mapping: dict[str, Number], names: list[str]) -> dict[str, float]:
    return ByName({name: _number(mapping[name]) for name in names})
