"""The dispatcher selects the expected strategy for each kind of model, and reports it."""

import pytest
from examples import build_model
from families import make_garnet, make_grid, make_lake, make_queues
from stiff_models import make_standby_system

import mdp_gym
from mdp_agents import solve


def build_positive_cycle_model():
    return build_model(
        ("a", "stay", "a", 1, 1),
        ("a", "go", "b", 1, 0),
        ("b", "go", "c", 1, 0),
        ("c", "go", "a", 1, 4),
    )


MODEL_FACTORIES = {
    "topological decomposition, backward induction": lambda: mdp_gym.FlakyTramMDP().model,
    "modified policy iteration": lambda: make_grid(20, 1.0).build_model(),
    "Gauss-Seidel value iteration": lambda: make_grid(20, 1.0, slip=0).build_model(),
    "MacQueen's extrapolation": lambda: make_garnet(400, 0.95).build_model(),
    "iterative refinement": lambda: make_garnet(5000, 1 - 1e-7).build_model(),
    "graph analysis": lambda: make_lake(20, 0.0).build_model(),
    "GTH elimination": lambda: make_lake(80, 0.1).build_model(),
    "arbitrary precision": lambda: make_standby_system(4, 1e-7)[0],
    "end component analysis": build_positive_cycle_model,
}


@pytest.mark.parametrize("expected_method", MODEL_FACTORIES)
def test_selected_method_is_reported(expected_method):
    solution = solve(MODEL_FACTORIES[expected_method]())
    assert solution.converged
    assert expected_method in solution.method


def test_zero_reward_cycles_skip_end_component_analysis():
    model = build_model(
        ("a", "wait", "b", 1, 0),
        ("b", "wait", "a", 1, 0),
        ("c", 0, "d", 1, 0),
        ("b", "try", "end", 0.5, 1),
        ("b", "try", "c", 0.5, 0),
        ("d", 0, "c", 1, 0),
    )
    solution = solve(model)
    assert solution.start_value == 0.5
    assert solution.action_of("b") == "try"
    assert "end component" not in solution.method


@pytest.mark.slow
def test_strong_drift_does_not_stall_iterative_solver():
    solution = solve(make_queues(350, 0.99999).build_model())
    assert solution.converged
    assert "GTH elimination" not in solution.method
