"""The integration with numba."""

import os

import numba
import pytest
from examples import PROJECT_ROOT
from subprocesses import run_python


def test_unrelated_numba_function_still_compiles():
    assert numba.njit(eval("lambda x: x + 1", {}))(2) == 3


@pytest.mark.slow
def test_engine_runs_with_jit_disabled():
    program = """if True:
        import gymnasium as gym
        import pytest
        from families import make_grid, make_protocol, make_queues
        from mdp_agents import average_reward, monte_carlo_evaluation, score, solve
        from stiff_models import make_standby_system

        for case in make_grid(12, 1.0), make_queues(40, 0.5), make_protocol(2, 3):
            assert solve(case.build_model()).converged
        assert solve(make_standby_system(3, 1e-9)[0]).converged
        assert average_reward(make_queues(4, 1.0).build_model()).shares.sum() == pytest.approx(1)
        lake = gym.make("FrozenLake-v1")
        policy = solve(lake, horizon=100).policy
        assert monte_carlo_evaluation(lake, policy, 50, seed=0).mean > 0.5
        print(round(solve(lake).start_value, 9), round(score(lake, policy).value, 9))
    """
    python_path = os.pathsep.join(
        str(PROJECT_ROOT / directory) for directory in ("scripts/benchmark", "tests/support")
    )
    process = run_python(
        "-W", "error::RuntimeWarning", "-c", program, NUMBA_DISABLE_JIT="1", PYTHONPATH=python_path
    )
    assert process.stdout == "0.823529412 0.744190288\n"
