"""`constrained` at discount 1 in models with cycles, against HiGHS on the occupancy program."""

import random

import numpy as np
import pytest
from constrained_models import parse_reported_optimum
from pytest import approx  # noqa: PT013
from scipy.optimize import linprog
from seed_ranges import make_seed_parameters

import mdp_gym
from mdp_agents import UndefinedValueError, constrained, occupancy

INFEASIBLE_STATUS = 2
UNBOUNDED_STATUS = 3


def sample_rows(rng):
    """Return rows with the measures x and y. Action 0 leads towards the last, terminal state."""
    end = rng.randint(1, 4)
    max_reward = rng.choice([-1, 0, 1])
    rows = []
    for state in range(end):
        for action in range(rng.randint(2, 3)):
            amounts = (rng.randint(-3, max_reward), rng.randint(0, 2), rng.randint(0, 2))
            if not any(amounts):  # the program has no variable for staying in a free cycle
                amounts = (0, 1, 0)
            next_states = [state + 1 if action == 0 else rng.randint(0, end)]
            next_states += [rng.randint(0, end)] * (rng.random() < 0.3)
            rows += [
                (state, action, target, 1 / len(next_states), *amounts) for target in next_states
            ]
    return rows, end


class OccupancyProgram:
    """The linear program with one variable per state-action pair."""

    def __init__(self, rows, end, min_x, max_y):
        self._rows = rows
        self._pairs = list(dict.fromkeys(row[:2] for row in rows))
        flow = np.equal.outer(range(end + 1), [state for state, _ in self._pairs]).astype(float)
        means = np.zeros((3, len(self._pairs)))
        for state, action, next_state, probability, *amounts in rows:
            column = self._pairs.index((state, action))
            flow[next_state, column] -= probability
            means[:, column] += probability * np.array(amounts)
        self._costs = means * [[-1], [-1], [1]]
        self._limits = [-min_x, max_y]
        self._balance = {"A_eq": flow[:end], "b_eq": np.eye(end)[0]}
        self.result = linprog(self._costs[0], self._costs[1:], self._limits, **self._balance)

    def is_attainable(self):
        """Return whether the start state reaches every pair of some optimal solution."""
        limits = [self.result.fun + 1e-9, *self._limits]
        is_allowed = np.ones(len(self._pairs), dtype=bool)
        while True:
            bounds = [(0, 1e3 * allowed) for allowed in is_allowed]
            results = [
                linprog(-objective, self._costs, limits, **self._balance, bounds=bounds)
                for objective in np.eye(len(self._pairs))
            ]
            if not results[0].success:
                return False
            support = {
                pair
                for pair, result in zip(self._pairs, results, strict=True)
                if result.fun < -1e-6
            }
            reachable = {0}
            for _ in self._pairs:
                reachable |= {
                    row[2] for row in self._rows if row[0] in reachable and row[:2] in support
                }
            if all(state in reachable for state, _ in support):
                return True
            is_allowed &= [state in reachable for state, _ in self._pairs]


@pytest.mark.parametrize("seed", make_seed_parameters(600, 60))
def test_lower_and_upper_limit_match_linear_program(seed):
    rng = random.Random(seed)
    rows, end = sample_rows(rng)
    min_x = rng.randint(0, 6)
    max_y = rng.choice([0, 1.5, 3, 6, 100])
    program = OccupancyProgram(rows, end, min_x, max_y)
    scale = rng.choice([1e-12, 1, 1e12])
    scaled_rows = [(*row[:4], row[4] * scale, *row[5:]) for row in rows]
    model = mdp_gym.from_transitions(scaled_rows, start=0, ends=[end], measures=["x", "y"])
    limits = {"at_least": {"x": min_x}, "at_most": {"y": max_y}}
    if program.result.status == INFEASIBLE_STATUS:
        with pytest.raises((mdp_gym.ModelError, UndefinedValueError), match=r"nearest|infinite"):
            constrained(model, **limits)
        return
    if program.result.status == UNBOUNDED_STATUS:
        with pytest.raises(UndefinedValueError, match="unbounded"):
            constrained(model, **limits)
        return
    expected = approx(-program.result.fun, abs=1e-7)
    try:
        result = constrained(model, **limits)
    except UndefinedValueError as error:
        assert parse_reported_optimum(error) / scale == expected  # noqa: PT017
        assert not program.is_attainable()
        return
    assert result.converged
    assert result.start_value / scale == expected
    assert result.totals["x"] >= min_x - 1e-8
    assert result.totals["y"] <= max_y + 1e-8
    visits = model.gather_choice_values(occupancy(model, result.policy))
    assert visits @ model.compute_choice_means(model.measures["x"]) == approx(result.totals["x"])
