"""What a fit does about a density that is not smooth at a place which its parameters move."""

from __future__ import annotations

from fitgraph._typing import Floats
from fitgraph.model.density.shape import Corner
from fitgraph.model.integration.breakpoints import CornerKind
from fitgraph.optimize import end_points, nonsmooth
from fitgraph.optimize.bounded import Point
from fitgraph.optimize.convergence import listed
from fitgraph.optimize.problem import Problem


def moving(problem: Problem, x: Floats) -> list[Corner]:
    """Each with the names of its free parameters only."""
    found = (
        corner._replace(names=[name for name in corner.names if not problem.fixed[problem.index(name)]])
        for corner in problem.loss._corners(problem.named(x))
    )
    return [corner for corner in found if corner.names]


def indices(problem: Problem, corners: list[Corner], kind: CornerKind) -> list[int]:
    return sorted({problem.index(name) for corner in corners if corner.kind == kind for name in corner.names})


def allowed_for(problem: Problem, point: Point, corners: list[Corner]) -> Point:
    """The lowest minimum across end points and kinks. A step, which derivatives cannot see, is a doubt."""
    steps = [
        f"The density '{corner.label}' has a step that moves with {listed(corner.names)}, so the likelihood "
        "jumps at each event. Smooth the step, or fix its place."
        for corner in corners
        if corner.kind == "step"
    ]
    doubts = (*point.doubts, *dict.fromkeys(steps))
    if ends := indices(problem, corners, "end point"):
        point = end_points.lowest(problem, point, ends)
    if kinked := indices(problem, corners, "kink"):
        point = nonsmooth.refined(problem, point, kinked)._replace(notes=point.notes)
    return point._replace(doubts=doubts)
