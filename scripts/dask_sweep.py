"""Distribute Monte Carlo evaluation, a learning curve and a parameter sweep over Dask workers.

Usage: python scripts/dask_sweep.py [SCHEDULER_ADDRESS]

Without an address, the script starts a local cluster of two workers.
"""

import sys
from itertools import product

import gymnasium as gym
from distributed import Client, LocalCluster

import mdp_agents


def compute_optimal_value(num_locs: int, failure_prob: float) -> float:
    """Return the optimal start value of a flaky tram with the given parameters."""
    env = gym.make("mdp_gym:FlakyTram-v0", num_locs=num_locs, failure_prob=failure_prob)
    return mdp_agents.solve(env).start_value


def run_jobs(client: Client) -> None:
    """Run the three jobs on the workers of `client`, and print their results."""
    env = gym.make("mdp_gym:FlakyTram-v0")
    estimate = mdp_agents.monte_carlo_evaluation(
        env, mdp_agents.tram_if_possible(env), 1_000_000, seed=0, executor=client.get_executor()
    )
    print(f"tram if possible: {estimate.mean!r} +- {estimate.standard_error:.2g}")

    curve = mdp_agents.learning_curve(env, mdp_agents.Sarsa, 200, executor=client.get_executor())
    print(f"SARSA's mean return: {float(curve.returns.mean())!r}")

    settings = list(product((10, 1000, 100_000), (0.0, 0.4, 0.8)))
    values = client.gather([client.submit(compute_optimal_value, *setting) for setting in settings])
    for (num_locs, failure_prob), value in zip(settings, values, strict=True):
        print(f"num_locs={num_locs} failure_prob={failure_prob}: {value:.4f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        with Client(sys.argv[1]) as client:
            run_jobs(client)
    else:
        addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=2, **addresses) as cluster, Client(cluster) as client:
            run_jobs(client)
