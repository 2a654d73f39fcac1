"""Compiled and interpreted kernels give bit-identical results."""

import families
import gymnasium as gym
import numpy as np
import pytest
from stiff_models import make_standby_system
from tiny_models import sample_model

import mdp_agents
from mdp_agents.engine.jit.interpreter import interpret_function
from mdp_agents.engine.jit.kernel import Kernel

SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] if seed >= 24 else []) for seed in range(60)]


def interpret_kernel(kernel, *args, **kwargs):
    return interpret_function(kernel.function, args, kwargs, should_stop=lambda: False)


def assert_interpreted_equals_compiled(compute_results, monkeypatch):
    def get_results_or_error():
        try:
            return compute_results()
        except mdp_agents.UndefinedValueError as error:
            return str(error)

    compiled_results = get_results_or_error()
    monkeypatch.setattr(Kernel, "__call__", interpret_kernel)
    np.testing.assert_equal(get_results_or_error(), compiled_results)


def run_planners(model):
    solution = mdp_agents.solve(model)
    finite_horizon_solution = mdp_agents.solve(model, horizon=5)
    average_reward = mdp_agents.average_reward(model)
    return [
        solution.values,
        solution.policy.table,
        solution.error_bound,
        repr(solution.converged),
        finite_horizon_solution.values,
        finite_horizon_solution.policy.table,
        average_reward.gain,
        average_reward.policy.table,
        mdp_agents.occupancy(model, mdp_agents.random_policy(model)),
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_planners_match_on_random_models(seed, monkeypatch):
    assert_interpreted_equals_compiled(lambda: run_planners(sample_model(seed)[1]), monkeypatch)


@pytest.mark.parametrize(
    "build_model",
    [
        pytest.param(families.make_grid(12, 1.0).build_model, id="grid"),
        pytest.param(families.make_queues(10, 0.99).build_model, id="queues"),
        pytest.param(families.make_garnet(60, 0.9).build_model, id="garnet"),
        pytest.param(families.make_protocol(2, 3).build_model, id="protocol"),
        pytest.param(families.make_lake(10, 0.1).build_model, id="lake"),
        pytest.param(lambda: make_standby_system(3, 1e-9)[0], id="standby"),
    ],
)
def test_planners_match_for_every_solver_strategy(build_model, monkeypatch):
    assert_interpreted_equals_compiled(lambda: run_planners(build_model()), monkeypatch)


@pytest.mark.slow
def test_sampling_and_learning_match(monkeypatch):
    def run_simulations():
        lake = gym.make("FrozenLake-v1")
        estimate = mdp_agents.monte_carlo_evaluation(lake, np.full((16, 4), 0.25), 200, seed=0)
        curve = mdp_agents.learning_curve(lake, mdp_agents.Sarsa, 50, seeds=2, checkpoints=1)
        return [vars(estimate), curve.steps, curve.regret]

    assert_interpreted_equals_compiled(run_simulations, monkeypatch)
