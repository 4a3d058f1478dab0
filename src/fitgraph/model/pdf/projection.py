"""A density with all but one of its observables integrated out."""

from __future__ import annotations

from collections.abc import Sequence

from fitgraph.errors import InputError
from fitgraph.model.density.density import Density, Marginal, Part
from fitgraph.model.pdf.base import Pdf
from fitgraph.model.pdf.composite import Composite
from fitgraph.model.pdf.products import needed_for
from fitgraph.model.variables import Observable, unknown_name


class Projection(Composite):
    r"""The density of one observable of a model, with the others integrated out.

    It keeps the model's yields. It can integrate out any number of observables that factorise, but only one that does
    not. In RooFit this is `createProjection`.

    Parameters
    ----------
    pdf : Pdf
        A density of several observables.
    x : Observable or str
        The observable to keep, or its name.
    name : str, optional
        The name in plots and messages. The default is that of `pdf`.

    Notes
    -----
    .. math:: f(x) = \int f(x, y) \, dy

    Examples
    --------
    >>> x, t = fg.Observable("x", -5, 5), fg.Observable("t", 0, 10)
    >>> joint = fg.pdf.Product([fg.pdf.Gaussian(x, 0, 1), fg.pdf.Exponential(t, -1)])
    >>> fg.pdf.Projection(joint, "x").pdf([0, 1]).round(3)
    array([0.399, 0.242])
    """

    def __init__(self, pdf: Pdf, x: Observable | str, *, name: str = "") -> None:
        if not isinstance(pdf, Pdf):
            raise InputError(f"The first argument of Projection must be a density, not {pdf!r}.")
        known = {each.name: each for each in pdf.observables}
        if (wanted := getattr(x, "name", x)) not in known:
            raise unknown_name(wanted, known, "observable")
        self.name, self.source, self.x = name or pdf.label, pdf, known[wanted]  # type: ignore[index]
        self.__post_init__()

    @property
    def observables(self) -> tuple[Observable, ...]:
        return (self.x,)

    @property
    def extended(self) -> bool:
        return self.source.extended

    def _inner(self) -> Sequence[Pdf]:
        return [self.source]

    def _composed(self, inner: Sequence[Density]) -> Density:
        return _projected(inner[0], self.x)


def _projected(density: Density, x: Observable) -> Density:
    parts = []
    for weight, factor in density.parts:
        needed = needed_for(factor, x)
        if len(needed.parts) > 1 and len(needed.observables) > 1:
            needed = _projected(needed, x)
        others = [each for each in needed.observables if each.name != x.name]
        if len(others) > 1 or (others and any(shape.sample for shape in needed.shapes())):
            raise InputError(
                f"A Projection of '{factor.label}' would need an integral over {' and '.join(o.name for o in others)} "
                f"at each '{x.name}'. It can take one, by quadrature. Plots have no such limit."
            )
        own = Density.of(Marginal(needed, others[0])) if others else needed
        parts += [Part(weight * share, each) for share, each in own.parts]
    return Density(density.label, tuple(parts), density.extended)
