"""The exceptions and the warning that fitgraph raises on purpose."""

from typing import Any


class FitgraphError(Exception):
    """The base class of the errors that fitgraph raises on purpose.

    Their messages are written for the user, so a script can catch this class and print the message.

    Examples
    --------
    >>> try:
    ...     fg.Parameter("sigma", 1, lower=2)
    ... except fg.FitgraphError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(FitgraphError, ValueError):
    """The error for a file, data set, model or argument that cannot be used as given.

    It is also a `ValueError`.

    Examples
    --------
    >>> try:
    ...     fg.load("missing.json")
    ... except fg.InputError as error:
    ...     print("missing.json" in str(error))
    True
    """


class OutOfRangeError(FitgraphError, IndexError):
    """An index that turns out, as a graph runs, to lie outside its array."""


class TraceError(FitgraphError, TypeError):
    """The error for Python code that fitgraph cannot compile.

    The message gives the file, the line and ways to rewrite it. It is also a `TypeError`.

    Examples
    --------
    >>> try:
    ...     fg.function(lambda n: n << 1)(3)
    ... except fg.TraceError as error:
    ...     print(error)
    fitgraph cannot compile a shift of bits. Rewrite it: Multiply or divide by a power of two. ...
    """

    # A traced value which, if it were known, would let the recording go on.
    needs: Any = None


class FitgraphWarning(UserWarning):
    """The warning for something that did not stop fitgraph, but that you should look at.

    It is a `UserWarning`, so Python's `warnings` module can hide it or turn it into an error.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always", category=fg.FitgraphWarning) as caught:
    ...     with fg.mode(graph=False):
    ...         slope = fg.grad(lambda x: np.i0(x))(1.0)
    >>> print(caught[0].message)
    The derivative is numerical, since ...
    """


class LossyWarning(FitgraphWarning):
    """A file is written that lacks part of what was saved."""
