"""No day is worse through us. `python -m tests.simulation 20000` runs many more."""

import pytest

from .days import draw, shrunk
from .judge import fault_of

_DAYS_A_TEST = 50


@pytest.mark.parametrize("first", range(0, 500, _DAYS_A_TEST))
def test_a_made_up_day_keeps_every_promise(first):
    for seed in range(first, first + _DAYS_A_TEST):
        if fault := fault_of(draw(seed)):
            short = shrunk(draw(seed), lambda day, f=fault: fault_of(day) == f)
            pytest.fail(f"seed {seed}: {fault}\n{short}")
