"""Lookahead moves the boundary of a stopping region by many states per iteration."""

import numpy as np
import pytest
from stiff_models import make_stopping_walk


@pytest.mark.parametrize("max_jump", [1, 2])
def test_optimal_stopping_converges_in_few_iterations(planner, max_jump):
    solution = planner(make_stopping_walk(50_000, max_jump))
    assert solution.iterations < 40
    if max_jump == 1:
        # Up to the boundary b, state i has the value -i * (2b - i). At b that is the stopping cost.
        assert np.flatnonzero(solution.policy.table)[0] in (10_000, 10_001)
        assert solution.values[5000] == pytest.approx(-5000 * 15_000, rel=1e-9)
