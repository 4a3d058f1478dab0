"""What a cycle says when it cannot be solved."""

import numpy as np
import pytest

import fitgraph as fg


@pytest.mark.parametrize(("solver", "least"), [("newton", "0.75"), ("gauss-seidel", "1")])
def test_a_diverging_cycle_reports_its_least_residual(solver, least):
    with pytest.raises(fg.FitgraphError, match=rf"residual is {least}\. "):
        fg.System({"y": lambda y: y * y + 1}, solver=solver)()


def test_too_many_feedback_values():
    with pytest.raises(fg.InputError, match="through y has 2001 feedback values"):
        fg.System({"y": lambda y, x: y / 2 + x})(x=np.ones(2001))
