"""Benchmark finite-horizon and average-reward planning against reference solvers."""

from functools import partial

import numpy as np
from families import make_garnet, make_grid, make_inventory, make_queues, make_tram
from reference_solvers import prepare_mdpsolver, prepare_quantecon_backward_induction
from timing import measure_median_seconds

import mdp_agents

HORIZON = 100
FINITE_HORIZON_CASES = {
    "tram 100k": lambda: make_tram(100_000, 0.999),
    "grid 150x150": lambda: make_grid(150, 0.999),
    "grid 20x20": lambda: make_grid(20, 0.999),
    "garnet 10k": lambda: make_garnet(10_000, 0.999),
    "inventory 300": lambda: make_inventory(300, 0.999),
    "queues 100x100": lambda: make_queues(100, 0.999),
}
AVERAGE_REWARD_CASES = {
    "garnet 10k": lambda: make_garnet(10_000, 1.0),
    "inventory 300": lambda: make_inventory(300, 1.0),
    "queues 40x40": lambda: make_queues(40, 1.0),
}


def benchmark_finite_horizon(case):
    """Return the seconds of `solve` and of QuantEcon's backward induction."""
    seconds, solution = measure_median_seconds(
        lambda: partial(mdp_agents.solve, case.build_model(), horizon=HORIZON)
    )
    reference_seconds, reference_values = measure_median_seconds(
        partial(prepare_quantecon_backward_induction, case, HORIZON)
    )
    assert np.allclose(reference_values, solution.values)
    return seconds, reference_seconds


def benchmark_average_reward(case):
    """Return the seconds of `average_reward` and of mdpsolver."""
    seconds, _ = measure_median_seconds(
        lambda: partial(mdp_agents.average_reward, case.build_model())
    )
    reference_seconds, _ = measure_median_seconds(
        partial(prepare_mdpsolver, case, criterion="average")
    )
    return seconds, reference_seconds


def main():
    """Run the benchmarks and print a Markdown table."""
    mdp_agents.precompile()
    print("| criterion | model | ms | peer | speed-up |\n|---|---|--:|---|--:|")
    groups = [
        (f"horizon {HORIZON}", "QuantEcon", FINITE_HORIZON_CASES, benchmark_finite_horizon),
        ("average reward", "mdpsolver", AVERAGE_REWARD_CASES, benchmark_average_reward),
    ]
    for criterion, solver_name, cases, run_benchmark in groups:
        for name, make_case in cases.items():
            seconds, reference_seconds = run_benchmark(make_case())
            cells = f"{seconds * 1e3:.3g} | {solver_name} | {reference_seconds / seconds:.1f}x"
            print(f"| {criterion} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
