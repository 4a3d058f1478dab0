"""`Datacard`: the name under which the API reference lists what a card loads as."""

from __future__ import annotations

from fitgraph.likelihood.histfactory.workspace import Workspace


class Datacard(Workspace):
    r"""The workspace that `load` returns for a Combine datacard.

    Attributes
    ----------
    groups : dict of str to tuple of str
        The names of the parameters in each of the card's groups.

    Examples
    --------
    >>> with open("card.txt", "w") as file:
    ...     print("imax 1", "jmax 1", "kmax 1", "bin SR", "observation 15", sep="\n", file=file)
    ...     print("bin SR SR", "process sig bkg", "process 0 1", "rate 5 10", sep="\n", file=file)
    ...     print("xsec lnN - 1.1", "theory group = xsec", sep="\n", file=file)
    >>> card = fg.load("card.txt")
    >>> card.poi, card.groups["theory"]
    ('r', ('xsec',))
    """

    groups: dict[str, tuple[str, ...]]
