"""Seeded small programs give plain Python's value, or are refused with a message."""

import pytest
import random_programs
from seed_search import report, shrunk

COUNT = len(random_programs.FAMILIES)


@pytest.mark.parametrize("seed", range(30 * COUNT))
def test_agrees_with_plain_python_or_is_refused(seed):
    program = random_programs.program(seed)
    failure = program.failure()
    assert not failure, report(*shrunk(program, failure))


@pytest.mark.parametrize("first", range(COUNT), ids=list(random_programs.FAMILIES))
def test_refusing_everything_would_not_pass(first):
    programs = (random_programs.program(seed) for seed in range(first, 20 * COUNT, COUNT))
    assert any(not each.failure() and each.outcome == "agreed" for each in programs)
