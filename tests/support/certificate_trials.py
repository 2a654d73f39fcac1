"""Tiny models with wrong values and policies, for testing that error bounds are sound."""

import math
from fractions import Fraction
from functools import cache

import fraction_oracle as oracle
import numpy as np
from tiny_models import sample_model

from mdp_agents.engine.core.options import Options
from mdp_agents.engine.core.results import Certificate, SolverResult
from mdp_agents.engine.core.sparse_mdp import NO_CHOICE, build_sparse_mdp
from mdp_agents.engine.graph.components import find_components
from mdp_agents.engine.strategies.dispatch import solve_mdp

TRIAL_COUNT = 1500


@cache
def _sample_solved_model(sampler, seed):
    transitions, model = sampler(seed)
    return transitions, model, oracle.compute_optimal_values(transitions, model.discount)


class Trial:
    """A tiny model with its exact `optimal_values`, and a random policy `choices`."""

    def __init__(self, sampler, seed):
        self.rng = np.random.default_rng(seed)
        self._transitions, self._model, self.optimal_values = _sample_solved_model(sampler, seed)
        self.mdp = build_sparse_mdp(self._model, self._model.discount)
        self.components = find_components(self.mdp)
        self.choices = np.full(self.mdp.num_states, NO_CHOICE)
        for state in self._transitions:
            self.choices[state] = self.rng.integers(*self.mdp.choice_offsets[state : state + 2])

    def evaluate_policy(self, choices):
        """Return the exact values of the policy `choices`."""
        chain = {
            state: actions[self._model.choice_action[choices[state]]]
            for state, actions in self._transitions.items()
        }
        return oracle.evaluate_chain(chain, self._model.discount)

    def sample_values(self):
        """Return the optimal values or those of `self.choices`, half of the time with errors."""
        is_optimal = self.rng.random() < 0.5
        exact_values = self.optimal_values if is_optimal else self.evaluate_policy(self.choices)
        values = [float(exact_values[state]) for state in self._transitions]
        values = np.nan_to_num(values, posinf=1, neginf=-1)
        errors = self.rng.choice([0, 0, 1e-13, -1e-7, 0.25, -3], len(values)) * self.rng.integers(2)
        return np.r_[values + errors, 0, 0]  # the terminal state and the sink

    def check_bounds(self, values, choices, error_bounds):
        """Assert that the bounds cover the optimal values and those of the policy `choices`.

        Returns:
            The number of finite bounds that covered a significant error. Tests require many, so
            that a certificate cannot pass by returning infinity.
        """
        policy_values = self.evaluate_policy(choices)
        covered_count = 0
        for state in self._transitions:
            if error_bounds[state] < math.inf:
                for expected in (self.optimal_values[state], policy_values[state]):
                    assert math.isfinite(expected)
                    assert abs(Fraction(values[state]) - expected) <= error_bounds[state]
                    covered_count += abs(values[state] - expected) > 1e-9
        return covered_count

    def check_result(self, result):
        """Apply `check_bounds` to a `SolverResult`."""
        return self.check_bounds(result.values, result.choices, result.certificate.error)


def iterate_trials(sampler=sample_model, trial_count=TRIAL_COUNT):
    """Yield trials on the models of `sampler`, each with a freshly seeded generator."""
    return (Trial(sampler, seed) for seed in range(trial_count))


def make_uncertified_result(values, choices):
    """Return a `SolverResult` whose error bounds are infinite."""
    certificate = Certificate(np.full(len(values), np.inf), np.abs(values) + 1, is_certified=False)
    return SolverResult(values, choices, certificate, distances=np.zeros(1))


def solve_with_defaults(mdp):
    """Solve a `SparseMDP` with the default options."""
    return solve_mdp(mdp, Options())
