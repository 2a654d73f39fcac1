"""Seeded models with a measure, and their constrained optima in exact fractions."""

import math
import random
import re
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from fraction_oracle import compute_gains, enumerate_chains, evaluate_chain
from tiny_models import DISTRIBUTIONS, build_induced_chain

import mdp_gym

SCALES = [2.0**-40, 2.0**-20, 1.0, 1.0, 2.0**20, 2.0**40]  # 1e-12 to 1e12
_OUTLIER_FACTORS = [(1, 1)] * 8 + [(1, 2**50), (-(2**50), 1)]  # of the reward and the cost


class MeasuredProblem(NamedTuple):
    """A model with the measures "cost" and "time", and its transitions for `fraction_oracle`.

    The reward of an outcome in `transitions` is the triple (reward, cost, time).
    """

    model: mdp_gym.Model
    transitions: dict

    def compute_totals(self, chain):
        """Return the (cost, value) of a chain from state 0."""
        return tuple(
            evaluate_chain(_select_amount(chain, index), self.model.discount)[0] for index in (1, 0)
        )

    def compute_gains(self, chain):
        """Return the (cost, reward) of a chain per unit of time, from state 0."""
        return tuple(compute_gains(_uniformize_chain(chain, index))[0] for index in (1, 0))

    def build_chain(self, policy):
        """Return the chain of a `TabularPolicy`, with its probabilities normalized exactly."""

        def get_probability(state, action):
            row = policy.table[state]
            if row.ndim == 0:
                return int(row == action)
            return Fraction(row[action]) / sum(map(Fraction, row))

        return build_induced_chain(self.transitions, get_probability)

    def compute_front(self, evaluate):
        """Return the vertices of the Pareto front, as ascending (cost, value) pairs."""
        points = set(map(evaluate, enumerate_chains(self.transitions)))
        vertices = []
        for cost, value in sorted(points, key=lambda point: (point[0], -point[1])):
            if vertices and value <= vertices[-1][1]:
                continue
            while len(vertices) > 1 and vertices[-1][1] <= interpolate_front(
                [vertices[-2], (cost, value)], vertices[-1][0]
            ):
                vertices.pop()
            vertices.append((cost, value))
        return vertices


def interpolate_front(vertices, limit):
    """Return the best value of a mixture of (cost, value) `vertices` with cost at most `limit`."""
    limit = Fraction(limit)
    values = [value for cost, value in vertices if cost <= limit]
    for (left_cost, left_value), (right_cost, right_value) in product(vertices, repeat=2):
        if left_cost < limit < right_cost:
            slope = (right_value - left_value) / (right_cost - left_cost)
            values.append(left_value + slope * (limit - left_cost))
    return max(values)


def sample_measured_problem(seed, discount, is_unichain=False):
    """Sample a badly scaled model, in which some actions have a prohibitive reward or cost."""
    rng = random.Random(seed)
    state_count = rng.randint(1, 4)
    reward_scale, cost_scale, time_scale = rng.choices(SCALES, k=3)
    min_cost = rng.choice([0, 0, -2])

    def sample_outcomes(action):
        reward_factor, cost_factor = (1, 1) if action == 0 else rng.choice(_OUTLIER_FACTORS)
        outcomes = []
        for probability in rng.choice(DISTRIBUTIONS):
            reward = rng.randint(-3, 3) if reward_factor == 1 else reward_factor
            cost = rng.randint(min_cost, 3) if cost_factor == 1 else cost_factor
            amounts = (reward * reward_scale, cost * cost_scale, rng.randint(1, 9) * time_scale)
            next_state = rng.randrange(state_count + (not is_unichain))
            outcomes.append((Fraction(probability), next_state, tuple(map(Fraction, amounts))))
        if is_unichain:
            outcomes = [
                (probability / 2, target, amounts)
                for probability, next_state, amounts in outcomes
                for target in (next_state, 0)
            ]
        return outcomes

    transitions = {
        state: {action: sample_outcomes(action) for action in range(rng.randint(2, 3))}
        for state in range(state_count)
    }
    rows = [
        (state, action, next_state, float(probability), *map(float, amounts))
        for state, actions in transitions.items()
        for action, outcomes in actions.items()
        for probability, next_state, amounts in outcomes
    ]
    *columns, costs, times = zip(*rows, strict=True)
    model = mdp_gym.from_arrays(
        *columns,
        start=0,
        ends=[state_count],
        discount=discount,
        measures={"cost": costs, "time": times},
    )
    return MeasuredProblem(model, transitions)


def sample_limit(seed, vertices):
    """Return a limit on the cost that is tight, at a vertex, within an edge, or slack."""
    rng = random.Random(seed)
    costs = [cost for cost, _ in vertices]
    index = rng.randrange(len(costs))
    next_cost = costs[index + 1] if index + 1 < len(costs) else costs[index] + abs(costs[index])
    limit = costs[index] + rng.choice([0, Fraction(1, 3), Fraction(1, 10**7)]) * (
        next_cost - costs[index]
    )
    return float(limit) if float(limit) >= limit else math.nextafter(float(limit), math.inf)


def parse_reported_optimum(error):
    """Return the optimum in the message of an error about an unattained optimum."""
    return float(re.search(r"optimum is (\S+),", str(error))[1])


def _select_amount(chain, index):
    return {
        state: [(probability, target, amounts[index]) for probability, target, amounts in outcomes]
        for state, outcomes in chain.items()
    }


def _uniformize_chain(chain, index):
    """Return a chain whose gain per step is that of amount `index` per unit of time."""
    time_step = Fraction(min(SCALES)) / 2
    uniformized = {}
    for state, outcomes in chain.items():
        amount, time = (
            sum(probability * amounts[column] for probability, _, amounts in outcomes)
            for column in (index, 2)
        )
        uniformized[state] = [(1 - time_step / time, state, amount / time)] + [
            (probability * time_step / time, target, amount / time)
            for probability, target, _ in outcomes
        ]
    return uniformized
