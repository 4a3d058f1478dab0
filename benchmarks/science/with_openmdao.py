"""The cantilever beam that comes with OpenMDAO, which has analytic partials and a sparse factorisation."""

import contextlib
import tempfile

import openmdao.api as om
from openmdao.test_suite.test_examples.beam_optimization.beam_group import BeamGroup

from benchmarks.timing import Job, cold_and_warm


def time_beam(count: int) -> dict:
    def build() -> Job:
        problem = om.Problem(BeamGroup(E=1.0, L=1.0, b=0.1, volume=0.01, num_elements=count), reports=False)
        problem.driver = om.ScipyOptimizeDriver(optimizer="SLSQP", tol=1e-9, disp=False)
        problem.setup()

        def optimise() -> dict:
            problem.set_val("h", 1.0)
            problem.run_driver()
            return {"answer": problem.get_val("compliance_comp.compliance").tolist()}

        return optimise

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return cold_and_warm(build, budget_seconds=3)
