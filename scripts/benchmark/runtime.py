"""Benchmark simulation, large models, exploration and start-up. Needs no reference solver."""

import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from families import make_grid, make_lake
from timing import measure_min_seconds, measure_steps_per_second

import mdp_agents
import mdp_gym

STEP_COUNT = 50_000
ROLLOUT_COUNT = 2_000_000
LINE_LENGTH = 200_000


def benchmark_simulation():
    """Yield a description and a speed-up over FrozenLake for each kind of simulation."""
    tram = gym.make("FlakyTram-v0")
    baseline_rate = measure_steps_per_second(gym.make("FrozenLake-v1"), STEP_COUNT)
    speedup = measure_steps_per_second(tram, STEP_COUNT) / baseline_rate
    yield "`step`, against FrozenLake's", f"{speedup:.1f}x"

    vector_rate = measure_steps_per_second(gym.make_vec("FlakyTram-v0", 1024), 2100)
    speedup = vector_rate / measure_steps_per_second(gym.make_vec("FrozenLake-v1", 1024), 20)
    yield "1,024 copies, against FrozenLake's default vector env", f"{speedup:.0f}x"

    policy = mdp_agents.tram_if_possible(tram)
    seconds = measure_min_seconds(
        partial(mdp_agents.monte_carlo_evaluation, tram, policy, ROLLOUT_COUNT)
    )
    rate = ROLLOUT_COUNT * mdp_agents.score(tram, policy).expected_steps / seconds
    yield "Monte Carlo, against FrozenLake's step loop", f"{rate / baseline_rate:.0f}x"

    state, next_state = np.mgrid[:300, :300].reshape(2, -1)
    dense_model = mdp_gym.from_arrays(
        state, np.zeros_like(state), next_state, np.full(len(state), 1 / 300), next_state, start=0
    )
    speedup = measure_steps_per_second(mdp_gym.MDPEnv(dense_model), STEP_COUNT) / baseline_rate
    yield "`step` with 300 outcomes per action, against FrozenLake's", f"{speedup:.1f}x"


class LineMDP:
    """A line of `LINE_LENGTH` states that implements the `MDP` protocol."""

    def start_state(self):
        """Return the first state."""
        return 0

    def successors(self, state):
        """Advance or stay, with equal probability."""
        return [mdp_gym.Step("go", 0.5, -1, state + 1), mdp_gym.Step("go", 0.5, -1, state)]

    def is_end(self, state):
        """Return whether `state` is the last one."""
        return state == LINE_LENGTH

    def discount(self):
        """Return the discount factor."""
        return 1.0


def solve_tram(location_count):
    """Make and solve a flaky tram with `location_count` locations."""
    return mdp_agents.solve(gym.make("FlakyTram-v0", num_locs=location_count))


def benchmark_model_sizes():
    """Yield a description and a result for each very large or very small model."""
    small_seconds = measure_min_seconds(partial(solve_tram, 1_000_000))
    large_seconds = measure_min_seconds(partial(solve_tram, 10_000_000))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    result = f"{small_seconds:.2f} s; {large_seconds:.1f} s, {peak_gigabytes:.1f} GB"
    yield "make and solve a tram of 1M; of 10M", result

    line = LineMDP()
    successor_seconds = measure_min_seconds(lambda: all(map(line.successors, range(LINE_LENGTH))))
    ratio = measure_min_seconds(partial(mdp_gym.from_mdp, line)) / successor_seconds
    yield "`from_mdp`, as a multiple of the time in its `successors`", f"{ratio:.1f}"

    lakes = [make_lake(300, fraction).build_model() for fraction in (0, 0.05, 0.1, 0.2)]
    durations = [measure_min_seconds(partial(mdp_agents.solve, lake), 2) for lake in lakes]
    result = ", ".join(f"{seconds:.1f} s" for seconds in durations)
    yield "300x300 lake with 0, 5, 10, 20% holes", result

    grid = make_grid(300, 1.0).build_model()
    seconds = measure_min_seconds(
        lambda: mdp_agents.policy_evaluation(grid, mdp_agents.random_policy(grid))
    )
    yield "the random policy's values on a 300x300 grid", f"{seconds:.1f} s"

    tram = gym.make("FlakyTram-v0")
    seconds = measure_min_seconds(partial(mdp_agents.score, tram, mdp_agents.always_walk), 100)
    yield "`score` on the tram", f"{seconds * 1e3:.2f} ms"


def benchmark_exploration():
    """Yield a description and the time of `explore` for each env."""
    env = gym.make("minigrid:MiniGrid-Empty-5x5-v0")
    seconds = measure_min_seconds(partial(mdp_gym.explore, env), 2)
    yield "`explore` on MiniGrid-Empty-5x5", f"{seconds:.1f} s"

    envs = [gym.make("Blackjack-v1"), gym.make("Taxi-v4", fickle_passenger=True)]
    durations = [measure_min_seconds(partial(mdp_gym.explore, env)) for env in envs]
    result = "; ".join(f"{seconds:.1f} s" for seconds in durations)
    yield "`explore` on Blackjack; on the fickle Taxi", result


def benchmark_q_learning():
    """Yield the description and the step rate of the Q-learning benchmark."""
    taxi = gym.make("Taxi-v4")
    curves = []
    seconds = measure_min_seconds(
        lambda: curves.append(mdp_agents.learning_curve(taxi, mdp_agents.QLearning, 300_000))
    )
    rate = curves[0].steps.sum() / seconds
    yield "`learning_curve` with `QLearning` on Taxi", f"{rate / 1e6:.0f} million steps a second"


def measure_command_seconds(command, repeat_count=7, **environment_variables):
    """Return the shortest time of `repeat_count` runs of `command` in a subprocess."""
    environment = os.environ | environment_variables
    return measure_min_seconds(
        partial(subprocess.run, command, capture_output=True, check=True, env=environment),
        repeat_count,
    )


def measure_import_seconds(module_names):
    """Return the time of a new interpreter that imports the comma-separated `module_names`."""
    return measure_command_seconds([sys.executable, "-c", f"import {module_names}"])


def benchmark_startup():
    """Yield a description and a result for imports, the command line and compilation."""
    ratio = measure_import_seconds("mdp_gym") / measure_import_seconds("gymnasium")
    yield "`import mdp_gym`, as a multiple of `import gymnasium`", f"{ratio:.2f}"

    command = [Path(sys.executable).with_name("mdp-gym"), "solve", "FlakyTram-v0"]
    seconds = measure_command_seconds(command)
    ratio = seconds / measure_import_seconds("gymnasium, numba, scipy.sparse.linalg")
    description = "the README's command, as a multiple of importing gymnasium, numba and scipy"
    yield description, f"{ratio:.1f}"

    with tempfile.TemporaryDirectory() as cache_directory:
        seconds = measure_command_seconds(command, 1, NUMBA_CACHE_DIR=cache_directory)
        yield "the same, with an empty compile cache", f"{seconds:.1f} s"
        command = [sys.executable, "-c", "import mdp_agents; mdp_agents.precompile()"]
        seconds = measure_command_seconds(command, 1, NUMBA_CACHE_DIR=cache_directory)
        yield "`precompile()`, the first time", f"{seconds:.0f} s"


def main():
    """Run the benchmarks and print a Markdown table."""
    mdp_agents.precompile()
    print("| benchmark | result |\n|---|---|")
    for run_benchmark in (
        benchmark_simulation,
        benchmark_model_sizes,
        benchmark_exploration,
        benchmark_q_learning,
        benchmark_startup,
    ):
        for description, result in run_benchmark():
            print(f"| {description} | {result} |", flush=True)


if __name__ == "__main__":
    main()
