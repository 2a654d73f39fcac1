"""Benchmark the planners against the fastest reference solver for each model.

Usage: uv run --group peers python scripts/benchmark/planning.py [NAME_SUBSTRING]
"""

import statistics
import sys
from functools import partial

import numpy as np
from families import (
    make_corridor,
    make_garnet,
    make_grid,
    make_inventory,
    make_protocol,
    make_queues,
    make_rooms,
    make_tram,
    permute_states,
)
from reference_solvers import REFERENCE_SOLVERS, build_choice_matrix, extract_values
from timing import measure_median_seconds

import mdp_agents

STORM_SOUND = ["Storm sound"]
STORM = [*STORM_SOUND, "Storm default"]
QUANTECON_MPI = ["QuantEcon MPI"]
QUANTECON_PI = ["QuantEcon PI"]
QUANTECON = [*QUANTECON_MPI, *QUANTECON_PI]

# Each case lists its competitive reference solvers. The others reject it or are far slower.
MAIN_CASES = {
    "tram 1M, discount 1": (lambda: make_tram(1_000_000, 1.0), STORM),
    "tram 200k, 0.999": (lambda: make_tram(200_000, 0.999), QUANTECON_PI),
    "grid 300x300, 1": (lambda: make_grid(300, 1.0), STORM),
    "grid 300x300, 0.999": (lambda: make_grid(300, 0.999), QUANTECON_MPI),
    "rooms 50k x 4, 1": (lambda: make_rooms(50_000, 1.0), STORM_SOUND),
    "garnet 100k x 5 x 20, 0.99": (lambda: make_garnet(100_000, 0.99), QUANTECON_MPI),
    "inventory 1k, 0.99": (lambda: make_inventory(1000, 0.99), QUANTECON),
    "queues 200x200, 0.999": (lambda: make_queues(200, 0.999), QUANTECON),
    "grid 20x20, 0.99": (lambda: make_grid(20, 0.99), [*QUANTECON, "mdpsolver"]),
}
ADDITIONAL_CASES = {
    "tram 1M renumbered, 1": (lambda: permute_states(make_tram(1_000_000, 1.0)), STORM),
    "grid 300x300 renumbered, 1": (lambda: permute_states(make_grid(300, 1.0)), STORM),
    "inventory 1k renumbered, 0.99": (
        lambda: permute_states(make_inventory(1000, 0.99)),
        QUANTECON,
    ),
    "queues 150x150 renumbered, 0.9999": (
        lambda: permute_states(make_queues(150, 0.9999)),
        QUANTECON_PI,
    ),
    "corridor 1k, 1": (lambda: make_corridor(1000, 1.0), STORM_SOUND),
    "corridor 100k, 0.999": (lambda: make_corridor(100_000, 0.999), QUANTECON),
    "grid 100x100 slip 0.5, 1": (lambda: make_grid(100, 1.0, slip=0.5), STORM),
    "grid 200x200 no slip, 1": (lambda: make_grid(200, 1.0, slip=0), STORM),
    "grid 300x300, 0.9": (lambda: make_grid(300, 0.9), QUANTECON_MPI),
    "grid 300x300, 0.7": (lambda: make_grid(300, 0.7), QUANTECON_MPI),
    "grid 30x30, 1": (lambda: make_grid(30, 1.0), STORM),
    "rooms 2k x 50, 1": (lambda: make_rooms(2000, 1.0, width=50), STORM_SOUND),
    "garnet 5k x 50 x 10, 0.999": (lambda: make_garnet(5000, 0.999, 50, 10), QUANTECON_MPI),
    "garnet 20k x 5 x 5, 0.95": (lambda: make_garnet(20_000, 0.95, 5, 5), QUANTECON_MPI),
    "garnet 50k x 5 x 2, 0.99": (lambda: make_garnet(50_000, 0.99, 5, 2), QUANTECON_MPI),
    "protocol with ties, 1": (lambda: make_protocol(40, 10), STORM_SOUND),
    "protocol, reachability, 1": (lambda: make_protocol(40, 10, reachability=True), STORM_SOUND),
    "tram 20, 1": (lambda: make_tram(20, 1.0), STORM),
}


def benchmark_case(name, case, solver_names):
    """Print the table row of `case`, and return the speed-up over its fastest reference solver.

    Exit if the values differ from those of the first solver in `solver_names`.
    """

    def measure_planner(planner, *arguments):
        return measure_median_seconds(lambda: partial(planner, case.build_model(), *arguments))

    seconds, solution = measure_planner(mdp_agents.solve)
    reference_seconds = {}
    reference_results = {}
    for solver_name in solver_names:
        reference_seconds[solver_name], reference_results[solver_name] = measure_median_seconds(
            partial(REFERENCE_SOLVERS[solver_name], case)
        )
    expected_values = extract_values(reference_results[solver_names[0]], case)
    difference = np.abs(expected_values - solution.values).max()
    if not (solution.converged and difference <= 1e-5 * np.abs(solution.values).max()):
        sys.exit(f"{name}: the values differ from those of {solver_names[0]} by {difference}")

    fastest_solver = min(solver_names, key=reference_seconds.get)
    speedup = reference_seconds[fastest_solver] / seconds
    build_seconds, _ = measure_median_seconds(lambda: case.build_model)
    matrix_seconds, _ = measure_median_seconds(lambda: partial(build_choice_matrix, case))
    ratios = [
        measure_planner(mdp_agents.value_iteration)[0] / seconds,
        measure_planner(mdp_agents.policy_iteration)[0] / seconds,
        measure_planner(mdp_agents.policy_evaluation, solution.policy)[0] / seconds,
        build_seconds / matrix_seconds,
    ]
    cells = [name, f"{seconds * 1e3:.3g}", fastest_solver, f"**{speedup:.1f}x**"]
    cells += [f"{ratio:.1f}" for ratio in ratios]
    print("|", " | ".join(cells), "|", flush=True)
    return speedup


def main(name_filter):
    """Run the cases whose name contains `name_filter`, and print Markdown tables."""
    mdp_agents.precompile()
    for cases in (MAIN_CASES, ADDITIONAL_CASES):
        print("| model, discount | ms | fastest peer | speed-up | VI | PI | evaluate | build |")
        print("|---" * 8 + "|")
        speedups = [
            benchmark_case(name, make_case(), solver_names)
            for name, (make_case, solver_names) in cases.items()
            if name_filter in name
        ]
        if speedups:
            print(f"\nGeometric mean {statistics.geometric_mean(speedups):.1f}x.\n")


if __name__ == "__main__":
    main("".join(sys.argv[1:]))
