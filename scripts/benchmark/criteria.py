"""Benchmark constraints, Pareto fronts, `soft_optimum` and `return_distribution` against scipy."""

import dataclasses
from typing import NamedTuple

import numpy as np
from families import make_garnet, make_grid, make_queues, make_tram
from scipy.optimize import linprog
from scipy.sparse import csr_array, vstack
from scipy.special import logsumexp
from timing import time_call

import mdp_agents

HIGHS_TIMEOUT_SECONDS = 60


class Comparison(NamedTuple):
    """The times of one benchmark. If the baseline timed out, its time is a lower bound."""

    seconds: float
    baseline_seconds: float
    baseline_timed_out: bool = False


def build_transition_matrix(model):
    """Return a sparse matrix with one row per choice, in which terminating outcomes are 0."""
    return csr_array(
        (model.prob * ~model.terminated, model.next_state, model.outcome_offsets),
        (len(model.mean_reward), model.num_states),
    )


def add_random_measures(model):
    """Add the measures "energy", "risk" and "hours", which are independent for each choice."""
    energy, risk, hours = np.random.default_rng(0).random((3, model.num_states, model.num_actions))
    return model.with_measures(energy=energy, risk=risk, hours=0.5 + 2 * hours)


def compute_measure_means(model, name):
    """Return the mean of a measure for each choice."""
    return model.compute_choice_means(model.measures[name])


def time_occupancy_program(model, limits, expected_value, durations=None):
    """Solve the full linear program with HiGHS, and return the seconds and whether it timed out.

    With `durations` by choice, the variables are long-run frequencies per unit of time.
    """
    choice_count = len(model.mean_reward)
    outflow = csr_array((np.ones(choice_count), np.arange(choice_count), model.choice_offsets))
    net_outflow = outflow - model.discount * build_transition_matrix(model).T
    balance = net_outflow[np.flatnonzero(~model.ends)]
    inflow = model.start[~model.ends]
    if durations is not None:
        balance = vstack([balance, durations[None]])
        inflow = np.append(0 * inflow, 1)
    costs = np.reshape([compute_measure_means(model, name) for name in limits], (-1, choice_count))
    seconds, result = time_call(
        lambda: linprog(
            -model.mean_reward,
            A_ub=costs,
            b_ub=list(limits.values()),
            A_eq=balance,
            b_eq=inflow,
            options={"time_limit": HIGHS_TIMEOUT_SECONDS},
        )
    )
    assert not result.success or np.isclose(-result.fun, expected_value, rtol=1e-4)
    return seconds, not result.success


def benchmark_constrained(case):
    """Compare `constrained` with HiGHS, for limits at 85% of the unconstrained totals."""
    model = add_random_measures(case.build_model())
    totals = mdp_agents.score(model, mdp_agents.solve(model).policy).totals
    limits = {name: 0.85 * totals[name] for name in ("energy", "risk")}
    seconds, solution = time_call(lambda: mdp_agents.constrained(model, at_most=limits))
    return Comparison(seconds, *time_occupancy_program(model, limits, solution.start_value))


def benchmark_average_reward(case, limited_measures):
    """Compare `average_reward` per hour with HiGHS, for limits at 85% of the optimum's gains."""
    model = add_random_measures(case.build_model())
    gains = mdp_agents.average_reward(model, duration="hours").measure_gains
    limits = {name: 0.85 * gains[name] for name in limited_measures}
    seconds, result = time_call(
        lambda: mdp_agents.average_reward(model, duration="hours", at_most=limits)
    )
    durations = compute_measure_means(model, "hours")
    return Comparison(seconds, *time_occupancy_program(model, limits, result.start_gain, durations))


def benchmark_pareto_front(case, tolerance=1e-4):
    """Compare `compute_pareto_front` with one HiGHS solve per vertex, timed at the median."""
    model = add_random_measures(case.build_model())
    seconds, front = time_call(
        lambda: mdp_agents.compute_pareto_front(model, "risk", tolerance=tolerance)
    )
    median = len(front.totals) // 2
    baseline_seconds, timed_out = time_occupancy_program(
        model, {"risk": front.totals[median]}, front.values[median]
    )
    return Comparison(seconds, len(front.totals) * baseline_seconds, timed_out)


def benchmark_soft_optimum(case, temperature=0.1):
    """Compare `soft_optimum` with soft value iteration to the same accuracy."""
    model = case.build_model()
    seconds, solution = time_call(lambda: mdp_agents.soft_optimum(model, temperature))
    transitions = build_transition_matrix(model)
    is_nonterminal = ~model.ends

    def run_soft_value_iteration():
        values = np.zeros(model.num_states)
        while np.abs(values - solution.values).max() > 1e-9 * np.abs(solution.values).max():
            q_values = model.mean_reward + model.discount * (transitions @ values)
            q_values = q_values.reshape(is_nonterminal.sum(), -1)
            values[is_nonterminal] = temperature * logsumexp(q_values / temperature, axis=1)

    return Comparison(seconds, time_call(run_soft_value_iteration)[0])


def round_rewards(case):
    """Return a grid `case` with its costs scaled and rounded to 1 or 2."""
    rewards = np.rint(case.columns.reward * 0.55)
    return dataclasses.replace(case, columns=case.columns._replace(reward=rewards))


def benchmark_return_distribution(case, grid_spacing=None):
    """Compare `return_distribution` with forward propagation of a sparse (state, return) matrix.

    With `grid_spacing`, the baseline interpolates the returns onto multiples of it.
    """
    model = case.build_model()
    policy = mdp_agents.solve(model).policy
    seconds, distribution = time_call(lambda: mdp_agents.return_distribution(model, policy))
    outcome_states, outcome_actions = model.compute_outcome_sources()
    is_chosen = outcome_actions == policy.table[outcome_states]
    sources = outcome_states[is_chosen]
    transposed_transitions = csr_array(
        (model.prob[is_chosen], (model.next_state[is_chosen], sources)),
        (model.num_states, model.num_states),
    )
    rewards = np.bincount(sources, (model.prob * model.reward)[is_chosen], model.num_states)
    tail_probability = 1e-6 if grid_spacing else 1e-13
    min_probability = 1e-13 if grid_spacing else 1e-24

    def compute_mean_return():
        states = np.flatnonzero(model.start)
        returns = np.zeros(len(states))
        probabilities = model.start[states]
        mean_return = 0.0
        step = 0
        while probabilities.sum() > tail_probability:
            returns = returns + model.discount**step * rewards[states]
            if grid_spacing:
                lower_points, fractions = np.divmod(returns / grid_spacing, 1)
                returns = grid_spacing * np.r_[lower_points, lower_points + 1]
                probabilities = np.r_[probabilities * (1 - fractions), probabilities * fractions]
                states = np.r_[states, states]
            support, columns = np.unique(returns, return_inverse=True)
            joint = csr_array((probabilities, (states, columns)), (model.num_states, len(support)))
            next_joint = (transposed_transitions @ joint).tocoo()
            is_terminal = model.ends[next_joint.row]
            mean_return += support[next_joint.col[is_terminal]] @ next_joint.data[is_terminal]
            is_kept = ~is_terminal & (next_joint.data > min_probability)
            states = next_joint.row[is_kept]
            returns = support[next_joint.col[is_kept]]
            probabilities = next_joint.data[is_kept]
            step += 1
        return mean_return

    baseline_seconds, mean_return = time_call(compute_mean_return)
    assert np.isclose(mean_return, distribution.mean, rtol=1e-4)
    return Comparison(seconds, baseline_seconds)


BENCHMARKS = {
    "`constrained`, two limits, grid 100x100, 0.99": (
        lambda: benchmark_constrained(make_grid(100, 0.99))
    ),
    "`constrained`, two limits, garnet 10k, 0.95": (
        lambda: benchmark_constrained(make_garnet(10_000, 0.95))
    ),
    "`average_reward`, durations, queues 100x100": (
        lambda: benchmark_average_reward(make_queues(100, 1.0), [])
    ),
    "`average_reward`, durations, one limit, queues 100x100": (
        lambda: benchmark_average_reward(make_queues(100, 1.0), ["risk"])
    ),
    "`average_reward`, durations, two limits, garnet 10k": (
        lambda: benchmark_average_reward(make_garnet(10_000, 1.0), ["energy", "risk"])
    ),
    "`compute_pareto_front`, tolerance 1e-4, grid 100x100, 0.99": (
        lambda: benchmark_pareto_front(make_grid(100, 0.99))
    ),
    "`soft_optimum`, grid 316x316, 0.99": lambda: benchmark_soft_optimum(make_grid(316, 0.99)),
    "`soft_optimum`, grid 316x316, 1": lambda: benchmark_soft_optimum(make_grid(316, 1.0)),
    "`soft_optimum`, garnet 100k, 0.9": lambda: benchmark_soft_optimum(make_garnet(100_000, 0.9)),
    "`return_distribution`, grid 316x316, integer costs, 1": (
        lambda: benchmark_return_distribution(round_rewards(make_grid(316, 1.0)))
    ),
    "`return_distribution`, tram 100k, 0.99": (
        lambda: benchmark_return_distribution(make_tram(100_000, 0.99))
    ),
    "`return_distribution`, grid 30x30, real costs, 1": (
        lambda: benchmark_return_distribution(make_grid(30, 1.0), grid_spacing=0.02)
    ),
}


def main():
    """Run the benchmarks and print a Markdown table."""
    mdp_agents.precompile()
    print("| benchmark | seconds | speed-up |\n|---|---|---|")
    for name, run_benchmark in BENCHMARKS.items():
        comparison = run_benchmark()
        prefix = "over " if comparison.baseline_timed_out else ""
        speedup = comparison.baseline_seconds / comparison.seconds
        print(f"| {name} | {comparison.seconds:.2g} | {prefix}{speedup:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
