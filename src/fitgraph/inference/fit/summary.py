"""The numbers of a fit, without its model and data: all that a saved result holds."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitgraph import display
from fitgraph._typing import Floats
from fitgraph.errors import FitgraphWarning, InputError
from fitgraph.inference.fit.propagation import Estimate, propagate
from fitgraph.inference.frames import frame
from fitgraph.model.density.blinding import Blinding
from fitgraph.model.variables import Parameter, by_element, unknown_name

if TYPE_CHECKING:
    from pandas import DataFrame


class Minimum(NamedTuple):
    """One of the minima that a fit with restarts found.

    Attributes
    ----------
    fval : float
        The loss at this minimum.
    values : dict of str to float
        The parameters' values there.

    Examples
    --------
    >>> loss = fg.Loss(lambda a: (a**2 - 1) ** 2 + 0.2 * a, [fg.Parameter("a", 1, -2, 2)])
    >>> for minimum in fg.fit(loss, restarts=10).minima:
    ...     print(f"{minimum.fval:.2f} at a = {minimum.values['a']:.2f}")
    -0.20 at a = -1.02
    0.20 at a = 0.97
    """

    fval: float
    values: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """The numbers of a fit, without its model and data.

    `fg.load` returns one for a saved result, and a `Result` has all that it has. Fixed parameters are included,
    with an error of 0. It prints as a table.

    Attributes
    ----------
    values : dict of str to float
        The fitted value of each parameter. The name of an array parameter gives all its elements.
    errors : dict of str to float
        The symmetric error of each parameter, from the covariance.
    fval : float
        The loss at the minimum.
    edm : float
        The estimated distance to the minimum: how much further the loss is expected to fall.
    fixed : tuple of str
        The parameters that were held.
    at_bound : tuple of str
        The free parameters that ended on a bound.
    problems : tuple of str
        A sentence for each reason why the fit is not `valid`.
    notes : tuple of str
        Things to know even of a valid fit, such as that some derivatives are numerical.
    events : int
        The number of unbinned events that were fitted.
    events_outside : int
        The number of events that were left out because they lie outside the fit range.
    minima : tuple of Minimum
        The distinct minima that restarts found, lowest first.
    minimizer : str
        The name of the minimiser.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
    >>> result = model.fit(model.sample(1000, seed=1))
    >>> fg.save(result, "result.json")
    >>> saved = fg.load("result.json")
    >>> print(saved.valid, saved.events, f"{saved.values['sigma']:.2f}")
    True 1000 0.99
    """

    values: dict[str, float]
    errors: dict[str, float]
    # An array, or what becomes one when it is asked for.
    _covariance: Any = field()
    fval: float
    edm: float
    fixed: tuple[str, ...]
    at_bound: tuple[str, ...]
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    events: int
    events_outside: int
    minima: tuple[Minimum, ...]
    minimizer: str
    _blindings: tuple[Blinding, ...] = field()
    # Times its transpose it is the covariance, if that is too ill-conditioned to be used itself.
    _covariance_root: Floats | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all parameters, in the order of the rows of `covariance`."""
        return tuple(self.values)

    @property
    def valid(self) -> bool:
        """Whether the fit converged, with a positive-definite Hessian and a model that makes sense there."""
        return not self.problems

    @property
    def blind(self) -> tuple[str, ...]:
        """The parameters whose values include a hidden offset."""
        hidden = {each.name for each in self._blindings}
        return tuple(name for name in self.values if name in hidden)

    @functools.cached_property
    def covariance(self) -> Floats:
        """The covariance matrix in the order of `names`, with rows of 0 for fixed parameters."""
        return np.asarray(self._covariance)

    def covariance_of(self, parameters: Sequence[Any] | str | Parameter) -> Floats:
        """Return the covariance matrix of some of the parameters.

        For a large model this takes far less time and memory than the whole matrix.

        Parameters
        ----------
        parameters : str, Parameter or sequence of those
            The parameters, in the order wanted. An array parameter stands for all its elements.

        Returns
        -------
        numpy.ndarray
            A square matrix.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> block = result.covariance_of(["sigma", "mean"])
        >>> np.sqrt(block.diagonal()).round(3)
        array([0.022, 0.031])
        """
        places = {name: index for index, name in enumerate(self.values)}
        listed = [parameters] if isinstance(parameters, str | Parameter) else parameters
        indices = [places[name] for each in listed for name in self._names_of(getattr(each, "name", each))]
        return self._covariance[:, indices][indices]  # type: ignore[no-any-return]

    @property
    def correlation(self) -> Floats:
        """The correlation matrix in the order of `names`, with rows of 0 for fixed parameters."""
        with np.errstate(invalid="ignore"):
            errors = np.sqrt(self.covariance.diagonal())
            errors = np.where(errors == 0, 1.0, errors)
            return self.covariance / errors / errors[:, None]

    def propagate(self, expression: Any, /, *parameters: Any) -> Estimate:
        """Return the value and error of a quantity that is computed from the fitted parameters.

        An invalid fit gives a warning.

        Parameters
        ----------
        expression : Array, str, list or callable
            An expression of parameters such as `nsig / (nsig + nbkg)`, a parameter's name, a list of those, or a
            function of parameters.
        *parameters : str or Parameter
            What a function is called with. By default these are the parameters that its arguments are named after.

        Returns
        -------
        Estimate
            The value, the error and the covariance.

        Notes
        -----
        The propagation is linear. The covariance of the quantity is J V Jᵀ, where V is the fit's covariance and J
        holds the exact derivatives of the quantity with respect to the parameters.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> width = result.propagate(lambda sigma: 2.355 * sigma)
        >>> print(f"{width.value:.2f} ± {width.error:.2f}")
        2.34 ± 0.05
        """
        estimate = propagate(self, expression, parameters)
        self._warn_if_invalid()
        return estimate

    def to_latex(self) -> str:
        r"""Return the table of parameters as LaTeX.

        Returns
        -------
        str
            A `tabular` that needs no package, rounded as the printed table is.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> print(result.to_latex())
        \begin{tabular}{lr@{}ll}
        \hline
        Parameter & \multicolumn{2}{c}{Value} & \\
        \hline
        mean & $0.018$ & ${}\pm 0.031$ &  \\
        sigma & $0.995$ & ${}\pm 0.022$ &  \\
        \hline
        \end{tabular}
        """
        return display.as_latex(self)

    def to_json(self) -> str:
        """Return the numbers of the fit as JSON, which is what `fg.save` writes.

        Returns
        -------
        str
            The JSON text. A number that is not finite is `null`, and a blind value stays blind.

        Examples
        --------
        >>> import json
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> content = json.loads(result.to_json())
        >>> content["valid"], content["names"]
        (True, ['mean', 'sigma'])
        """
        from fitgraph.formats.results import json_of

        return json_of(self)

    def to_pandas(self) -> DataFrame:
        """Return a table with a row for each parameter.

        It needs pandas: `pip install "fitgraph[pandas]"`.

        Returns
        -------
        pandas.DataFrame
            Indexed by name, with the columns `value`, `error`, `fixed`, `at_bound`, `blind` and `valid`, which is that
            of the whole fit. A blind value stays blind. `attrs` has `valid`, `problems`, `blind`, `notes` and `fval`.

        Examples
        --------
        >>> x = fg.Observable("x", -5, 5)
        >>> model = fg.pdf.Gaussian(x, fg.Parameter("mean", 0), fg.Parameter("sigma", 1, 0.1, 5))
        >>> result = model.fit(model.sample(1000, seed=1))
        >>> result.to_pandas().round(3)
                   value  error  fixed  at_bound  blind  valid
        parameter
        mean       0.018  0.031  False     False  False   True
        sigma      0.995  0.022  False     False  False   True
        """
        marked = {"fixed": set(self.fixed), "at_bound": set(self.at_bound), "blind": set(self.blind)}
        columns: dict[str, Any] = {"value": list(self.values.values()), "error": list(self.errors.values())}
        columns |= {mark: [name in names for name in self.names] for mark, names in marked.items()}
        index = "parameter", self.names
        return frame(columns, self.problems, index=index, blind=self.blind, notes=self.notes, fval=float(self.fval))

    def _estimate(self, value: Floats, slopes: Floats, *, blind: bool = False) -> Estimate:
        if (root := self._covariance_root) is None:
            return Estimate.of(value, slopes, self.covariance, blind=blind)
        return Estimate.of(value, slopes @ root, np.eye(root.shape[1]), blind=blind)

    def _names_of(self, name: Any) -> list[str]:
        """The name itself, or for an array parameter those of its elements."""
        names = list(by_element({name: 0}, self.values)) if isinstance(name, str) else []
        if not names or names[0] not in self.values:
            raise unknown_name(name, self.values)
        return names

    def _parameter(self, name: str) -> Parameter:
        return Parameter(name, 0)

    def _warn_if_invalid(self) -> None:
        if not self.valid:
            warnings.warn(f"The fit is not valid. {self.problems[0]}", FitgraphWarning, stacklevel=3)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def unblind(result: Summary, phrase: str) -> dict[str, float]:
    """Return the true values of the parameters that were blinded with a phrase.

    Their errors are those in the result, since blinding only shifts the values.

    Parameters
    ----------
    result : Result or Summary
        A fit with blind parameters. It may have been saved and loaded again.
    phrase : str
        The phrase that was given to `blind`.

    Returns
    -------
    dict of str to float
        The true value of each parameter that has this phrase.

    Raises
    ------
    InputError
        If the fit has no blind parameter, or none with this phrase.

    Examples
    --------
    >>> x = fg.Observable("x", -5, 5)
    >>> mean = fg.blind(fg.Parameter("mean", 0), "our phrase", width=1)
    >>> result = fg.pdf.Gaussian(x, mean, 1).fit([0.1, 0.2, 0.6])
    >>> print(f"{result.values['mean']:.2f}")
    -0.21
    >>> print(f"{fg.unblind(result, 'our phrase')['mean']:.2f}")
    0.30
    """
    if not isinstance(result, Summary):
        raise InputError(f"unblind takes the result of a fit, not a {type(result).__name__}.")
    if not result.blind:
        raise InputError("This fit has no blind parameter.")
    offsets = {each.name: each.offset(phrase) for each in result._blindings if each.fits(phrase)}
    if not offsets:
        raise InputError(f"That is not the phrase of {' or '.join(map(repr, result.blind))}.")
    return {name: value - offsets[name] for name, value in result.values.items() if name in offsets}
