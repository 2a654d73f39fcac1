"""Interruption and rollback of interpreted calls."""

from itertools import count

import numpy as np
import pytest
from subprocesses import run_python

from mdp_agents.engine.jit import interpreter


def add_random_numbers(arrays, rng):
    for index in range(len(arrays[0])):
        arrays[0][index] += rng.random()


def test_interrupted_call_restores_arrays_and_generators():
    numbers = np.zeros(10)
    rng = np.random.default_rng(0)
    iterations = count()
    interpreter.make_interruptible(add_random_numbers)
    assert interpreter.enable_interruption()
    with pytest.raises(interpreter.Interrupted):
        interpreter.interpret_function(
            add_random_numbers, ((numbers,), rng), {}, should_stop=lambda: next(iterations) == 5
        )
    assert not numbers.any()
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("occupied_ids", "expected_ids"),
    [
        ([], [4]),
        ([4], [3]),
        pytest.param([3, 4], [], marks=pytest.mark.slow),
        pytest.param([0, 1, 2, 3, 4, 5], [], marks=pytest.mark.slow),
    ],
)
def test_first_call_acquires_unreserved_tool_id_or_compiles(occupied_ids, expected_ids, tmp_path):
    program = f"""if True:
        import sys

        def get_acquired_ids():
            return [index for index in range(6) if sys.monitoring.get_tool(index) == "mdp-gym"]

        for tool_id in {occupied_ids}:
            sys.monitoring.use_tool_id(tool_id, "other tool")
        import mdp_agents, mdp_gym
        from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp
        from mdp_agents.engine.graph.components import find_components
        print(get_acquired_ids())
        print(find_components(build_sparse_mdp(mdp_gym.DiceGameMDP().model, 1)).max_state_count)
        print(get_acquired_ids())
    """
    process = run_python("-c", program, NUMBA_CACHE_DIR=str(tmp_path))
    assert process.stdout.splitlines() == ["[]", "1", str(expected_ids)]
    assert ("compiling" in process.stderr) == (not expected_ids)
