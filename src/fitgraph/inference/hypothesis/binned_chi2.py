"""Pearson's χ² of an unbinned fit, and the mean and variance that it should have.

Parameters that are fitted to the events, not to the bins, take less than one degree of freedom each (Chernoff and
Lehmann). To first order the residuals are r = r₀ - J H⁻¹ s, for the Jacobian J of the expected contents, the Hessian H
and the score s. With K = cov(r₀, s), and Σ the parameters' covariance,

    cov(r) = cov(r₀) - J H⁻¹ Kᵀ - K H⁻¹ Jᵀ + J Σ Jᵀ.

K is J times each bin's variance over its content. For the covariance C of the pulls, χ² has the mean tr C and the
variance 2 tr C². C is kept as 1 + left · rightᵀ, since there may be many bins.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from fitgraph._typing import Floats
from fitgraph.errors import InputError
from fitgraph.inference.fit.result import Result
from fitgraph.inference.fit.weighted_errors import refuse_weights
from fitgraph.inference.hypothesis.event_bins import EventBins, Expectation, bins_by_observable
from fitgraph.likelihood.loss import Loss
from fitgraph.likelihood.unbinned import NLL

_MIN_EXPECTED = 5
# With weights a bin's variance comes from its own events, which takes more of them.
_MIN_WEIGHTED = 15


class _Block(NamedTuple):
    """One term's share, with a row for each pull: `slopes` is J, `with_score` K, and 1 + left · rightᵀ is cov(r₀)."""

    statistic: float
    measurements: int
    slopes: Floats
    with_score: Floats
    left: Floats
    right: Floats


def binned_chi2(result: Result, bins: Any) -> tuple[float, float, float, list[str]]:
    """The statistic, its mean and variance, and any problems."""
    terms = result.loss._terms()
    samples = [term for term in terms if isinstance(term, NLL)]
    if not samples:
        raise InputError("bins applies only to an NLL of unbinned events. Other terms are tested as they were given.")
    if result.loss._is_weighted and result._problem.errors == "uncorrected":
        raise InputError("The χ² of weighted events needs corrected errors. Fit without errors='uncorrected'.")
    others = [term for term in terms if not isinstance(term, NLL)] + [c for term in samples for c in term.constraints]
    chosen, blocks, problems = bins_by_observable(samples, bins), [_of_others(result, others)], []
    for term in samples:
        if term.events or term._density.extended:
            grid = EventBins(term, chosen)
            expectation = grid.expectation(result.values)
            blocks.append(_of_events(term, grid, expectation))
            problems += expectation.problems
    slopes, with_score = np.vstack([b.slopes for b in blocks]), np.vstack([b.with_score for b in blocks])
    inverse, covariance = np.nan_to_num(result._plain_covariance), np.nan_to_num(result.covariance)
    left = np.hstack(
        [block_diag(*(b.left for b in blocks)), slopes @ covariance - with_score @ inverse, -slopes @ inverse]
    )
    right = np.hstack([block_diag(*(b.right for b in blocks)), slopes, with_score])
    small = right.T @ left if left.shape[1] < len(left) else left @ right.T
    count, trace = sum(b.measurements for b in blocks), float(np.trace(small))
    variance = 2 * (count + 2 * trace + float(np.sum(small * small.T)))
    return sum(b.statistic for b in blocks), count + trace, variance, problems


def _of_others(result: Result, terms: Sequence[Loss]) -> _Block:
    """Constraints and binned terms add their deviance. Their Jacobian matters only as JᵀJ, which is their Hessian."""
    statistic, count, hessian = 0.0, 0, np.zeros((len(result.names),) * 2)
    for term in terms:
        refuse_weights(term)
        deviance, measurements = term._deviance(result.values, set(result.fixed))
        statistic, count = statistic + deviance, count + measurements
        places = [result.loss._positions[name] for name in term.names]
        hessian[np.ix_(places, places)] += term.hessian(result._point.x[places]) / (2 * term.errordef)
    # In units of the errors, so that no parameter is lost in the rounding of another.
    errors = np.nan_to_num(list(result.errors.values()))
    spectrum, vectors = np.linalg.eigh(np.nan_to_num(hessian) * np.outer(errors, errors))
    slopes = (vectors[:, spectrum > 0] * np.sqrt(spectrum[spectrum > 0])).T / np.where(errors > 0, errors, np.inf)
    return _Block(statistic, count, slopes, slopes, np.zeros((len(slopes), 0)), np.zeros((len(slopes), 0)))


def _of_events(term: NLL, grid: EventBins, expectation: Expectation) -> _Block:
    weights = term._data.weights if term._is_weighted else None
    sizes = [expectation.contents / _MIN_EXPECTED]
    if weights is not None:
        effective = expectation.contents * weights.sum() / (weights @ weights)
        sizes = [effective / _MIN_WEIGHTED, grid.filled(weights != 0) / _MIN_WEIGHTED]
    labels = _merged(np.reshape(sizes, (-1, *grid.shape))).ravel()

    def merged(rows: Floats) -> Floats:
        sums = np.zeros((labels.max() + 1, *rows.shape[1:]))
        np.add.at(sums, labels, rows)
        return sums

    expected, slopes, groups = map(merged, (expectation.contents, expectation.slopes, expectation.groups))
    residuals, variances = merged(grid.filled(term._data.weights)) - expected, expected
    if weights is not None:
        # Σw² rises with Σw, which would bias χ² as it does Neyman's. Regression on the residual takes that out.
        squares, cubes = merged(grid.filled(weights**2)), merged(grid.filled(weights**3))
        variances = np.maximum(squares - residuals * cubes / squares, squares / 2)
    variances = variances + merged(expectation.sample_variances)
    if not (expected > 0).all():
        # A category that is empty and expected to be so measures nothing.
        return _Block(np.inf if residuals.any() else 0.0, 0, slopes[:0], slopes[:0], np.zeros((0, 0)), np.zeros((0, 0)))
    errors, ratios = np.sqrt(variances)[:, None], (variances / expected)[:, None]
    with_score, (left, right) = ratios * slopes, _of_fixed_totals(groups, ratios)
    if term._density.extended:
        # The sum of all groups is free to fluctuate.
        pooled = _of_fixed_totals(expected[:, None], ratios)
        left, right = np.hstack([left, -pooled[0]]), np.hstack([right, pooled[1]])
    else:
        with_score -= np.outer(expected / expected.sum(), with_score.sum(axis=0))
    if left.shape[1] > len(left):
        left, right = left @ right.T, np.eye(len(left))
    statistic = float(np.sum(residuals**2 / variances))
    return _Block(statistic, len(expected), slopes / errors, with_score / errors, left / errors, right / errors)


def _of_fixed_totals(groups: Floats, ratios: Floats) -> tuple[Floats, Floats]:
    """The change of cov(r₀), as left · rightᵀ, when each column of contents is scaled to the sum of its own events."""
    totals, variances = groups.sum(axis=0), ratios * groups
    shares = groups / np.where(totals, totals, np.inf)
    return np.hstack([shares * variances.sum(axis=0) - variances, -shares]), np.hstack([shares, variances])


def _merged(sizes: Floats) -> Any:
    """Label the bins by boxes of neighbours, each of which has at least 1 of every row of `sizes`."""
    labels, boxes = np.zeros(sizes.shape[1:], int), [tuple(slice(0, length) for length in sizes.shape[1:])]
    count = 0
    while boxes:
        box = boxes.pop()
        if halves := next(_halves(sizes[:, *box], box), None):
            boxes += halves
        else:
            labels[box], count = count, count + 1
    return labels


def _halves(sizes: Floats, box: tuple[slice, ...]) -> Iterator[list[tuple[slice, ...]]]:
    """The most even cut across each axis, the longest first, if that leaves enough on both sides."""
    for axis in sorted((a for a in range(len(box)) if sizes.shape[a + 1] > 1), key=lambda a: -sizes.shape[a + 1]):
        running = np.moveaxis(sizes, axis + 1, 1).reshape(len(sizes), sizes.shape[axis + 1], -1).sum(axis=2).cumsum(1)
        smaller = np.minimum(running, running[:, -1:] - running).min(axis=0)
        if smaller.max() >= 1:
            cut = box[axis].start + int(smaller.argmax()) + 1
            sides = slice(box[axis].start, cut), slice(cut, box[axis].stop)
            yield [(*box[:axis], side, *box[axis + 1 :]) for side in sides]
