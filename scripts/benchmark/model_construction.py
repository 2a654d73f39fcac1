"""Benchmark the construction of large models from functions, DataFrames and files."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from families import make_grid
from python_calamine import CalamineWorkbook
from quantecon.markov import DiscreteDP
from scipy.sparse import csr_matrix
from scipy.stats import poisson
from timing import measure_min_seconds

import mdp_agents
import mdp_gym

STATE_FIELDS = ["in_transit", "age0", "age1", "age2", "age3"]
STOCK_LEVELS = 11
DEMAND_LEVELS = 21
DEMAND_PROBABILITIES = poisson.pmf(range(DEMAND_LEVELS), 4) / poisson.cdf(DEMAND_LEVELS - 1, 4)
DISCOUNT = 0.99
COLUMN_NAMES = ["s", "a", "to", "p", "r"]


def step_perishable_inventory(state, order, demand):
    """Return the next state, probability and reward of a perishable inventory.

    Stock expires after four days, the newest is sold first, and the lead time is two days.
    """
    in_transit, *stock_by_age = state
    unmet_demand = demand
    remaining_stock = []
    for stock in stock_by_age:
        remaining_stock.append(np.maximum(stock - unmet_demand, 0))
        unmet_demand = np.maximum(unmet_demand - stock, 0)
    age0, age1, age2, expired = remaining_stock
    cost = 3 * order + (5 * unmet_demand + 7 * expired + age0 + age1 + age2)
    return (order, in_transit, age0, age1, age2), DEMAND_PROBABILITIES[demand], -cost


def solve_from_function():
    """Build and solve the perishable inventory with `from_function`; return the start value."""
    model = mdp_gym.from_function(
        step_perishable_inventory,
        states=dict.fromkeys(STATE_FIELDS, range(STOCK_LEVELS)),
        actions=range(STOCK_LEVELS),
        events=range(DEMAND_LEVELS),
        start=(0,) * len(STATE_FIELDS),
        discount=DISCOUNT,
    )
    return mdp_agents.solve(model).start_value


def solve_with_quantecon():
    """Build and solve the perishable inventory with numpy and QuantEcon; return the start value."""
    shape = (STOCK_LEVELS,) * len(STATE_FIELDS)
    state = np.indices(shape).reshape(len(shape), -1, 1, 1)
    next_state, probabilities, rewards = step_perishable_inventory(
        state, np.arange(STOCK_LEVELS)[:, None], np.arange(DEMAND_LEVELS)
    )
    next_indices = np.ravel_multi_index(next_state, shape).ravel()
    choice_count = STOCK_LEVELS ** (len(shape) + 1)
    row_offsets = DEMAND_LEVELS * np.arange(choice_count + 1)
    transitions = csr_matrix((np.tile(probabilities, choice_count), next_indices, row_offsets))
    transitions.sum_duplicates()
    states, actions = np.divmod(np.arange(choice_count), STOCK_LEVELS)
    problem = DiscreteDP((rewards @ probabilities).ravel(), transitions, DISCOUNT, states, actions)
    return problem.solve("mpi", epsilon=1e-6).v[0]


def benchmark_from_function():
    """Yield the description and the result of the `from_function` benchmark."""
    assert np.isclose(solve_from_function(), solve_with_quantecon())
    seconds = measure_min_seconds(solve_from_function)
    speedup = measure_min_seconds(solve_with_quantecon) / seconds
    description = "`from_function` and `solve`, 161,051 states; and against numpy with QuantEcon"
    yield description, f"{seconds:.1f} s; {speedup:.1f}x as fast"


def build_frame(case):
    """Return the columns of `case` as a DataFrame."""
    return pd.DataFrame(dict(zip(COLUMN_NAMES, case.columns, strict=True)))


def benchmark_tables(output_directory):
    """Yield a description and a time ratio for each reader. Files go to `output_directory`."""
    case = make_grid(290, 1.0)
    frame = build_frame(case)
    read_frame = partial(mdp_gym.from_transitions, frame, start=0, ends=case.terminal_states)
    ratio = measure_min_seconds(read_frame, 5) / measure_min_seconds(case.build_model, 5)
    yield "a DataFrame of a million rows, as a multiple of `from_arrays`", f"{ratio:.1f}"

    named_frame = frame.assign(s="cell " + frame.s.astype(str), to="cell " + frame.to.astype(str))
    named_frame["r"] += np.random.default_rng(0).random(len(frame))
    csv_path = output_directory / "grid.csv"
    variants = {"numbered states": frame, "named states, all rewards distinct": named_frame}
    for label, variant in variants.items():
        variant.to_csv(csv_path, index=False)
        terminal_state = variant.to[frame.to.argmax()]
        seconds = measure_min_seconds(partial(mdp_gym.read_csv, csv_path, ends=[terminal_state]))
        ratio = seconds / measure_min_seconds(partial(pd.read_csv, csv_path))
        yield f"`read_csv`, a million rows, {label}, as a multiple of pandas", f"{ratio:.1f}"

    case = make_grid(90, 1.0)
    workbook_path = output_directory / "grid.xlsx"
    build_frame(case).to_excel(workbook_path, index=False)
    seconds = measure_min_seconds(
        partial(mdp_gym.read_excel, workbook_path, ends=case.terminal_states)
    )
    workbook = CalamineWorkbook.from_path(workbook_path)
    ratio = seconds / measure_min_seconds(
        lambda: workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    yield "`read_excel`, 100,000 rows, as a multiple of calamine", f"{ratio:.1f}"


def main():
    """Run the benchmarks and print a Markdown table."""
    mdp_agents.precompile()
    print("| benchmark | result |\n|---|---|")
    with tempfile.TemporaryDirectory() as output_directory:
        for rows in (benchmark_tables(Path(output_directory)), benchmark_from_function()):
            for description, result in rows:
                print(f"| {description} | {result} |", flush=True)


if __name__ == "__main__":
    main()
