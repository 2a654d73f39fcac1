"""Benchmark `solve` against Storm on public models.

Usage: uv run --group peers python scripts/benchmark/public_models.py MODEL_DIRECTORY

The directory must contain MODEL.jani for each model in `QUERIES`, from the Quantitative
Verification Benchmark Set (Hartmanns, Klauck, Parker, Quatmann and Ruijters, 2019; CC-BY 4.0).
"""

import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
import stormpy
from families import Case, Columns
from reference_solvers import StormQuery, prepare_storm_query
from timing import measure_median_seconds

import mdp_agents

# The model name, the property name, and the values of the model's constants.
QUERIES = [
    ("herman.11", "steps", ""),
    ("crowds", "positive", "TotalRuns=6,CrowdSize=10"),
    ("consensus.4", "steps_min", "K=4"),
    ("consensus.4", "disagree", "K=4"),
    ("csma.3-2", "time_max", ""),
    ("csma.4-2", "time_min", ""),
    ("firewire.false", "time_min", "delay=36,deadline=200"),
    ("firewire.false", "time_max", "delay=36,deadline=200"),
    ("eajs.3", "ExpUtil", "energy_capacity=150,B=7"),
    ("zeroconf", "correct_max", "N=1000,K=4,reset=false"),
    ("pnueli-zuck.5", "live", ""),
    ("tireworld.25", "goal", ""),
    ("zeroconf", "correct_min", "N=1000,K=4,reset=false"),
    ("exploding-blocksworld.5", "goal", ""),
    ("coupon.5-2", "collect_all", "B=5"),
    ("egl", "unfairA", "N=5,L=8"),
    ("herman.13", "steps", ""),
    ("consensus.4", "c1", "K=2"),
    ("csma.4-2", "some_before", ""),
    ("echoring", "MaxOffline1", "ITERATIONS=2"),
    ("firewire.false", "time_sending", "delay=36,deadline=200"),
    ("firewire_dl", "deadline", "delay=36,deadline=400"),
    ("tireworld.17", "goal", ""),
    ("wlan.3", "sent", "COL=0"),
]


def find_satisfying_states(storm_model, condition):
    """Return the indices of the states that satisfy the state formula `condition`."""
    storm_property = stormpy.logic.Property("", condition, set())
    return list(stormpy.model_checking(storm_model, storm_property).get_truth_values_vector())


def compute_choice_rewards(storm_model, operator, choice_states):
    """Return each choice's reward for Storm's `operator`: "R" for reward or "T" for time."""
    if operator == "T":
        return np.ones(len(choice_states))
    [reward_model] = storm_model.reward_models.values()
    rewards = np.zeros(len(choice_states))
    if reward_model.has_state_rewards:
        rewards += np.array(reward_model.state_rewards)[choice_states]
    if reward_model.has_state_action_rewards:
        rewards += np.array(reward_model.state_action_rewards)
    return rewards


def load_case(path, property_name, constants):
    """Build a JANI model with Storm, and return its `Case` and the equivalent `StormQuery`.

    A reachability probability becomes a reward of 1 for entering a goal state.
    """
    program, properties = stormpy.parse_jani_model(str(path), property_filter=[property_name])
    if constants:
        program, properties = stormpy.instantiate_constants(program, constants, properties)
    storm_model = stormpy.build_model(program, properties)
    formula = properties[0].get_raw_formula()
    path_formula = formula.subformula
    is_terminal = np.zeros(storm_model.nr_states, dtype=bool)
    if isinstance(path_formula, stormpy.logic.UntilFormula):
        is_terminal[:] = True
        is_terminal[find_satisfying_states(storm_model, path_formula.left_subformula)] = False
        goal_states = find_satisfying_states(storm_model, path_formula.right_subformula)
    else:
        goal_states = find_satisfying_states(storm_model, path_formula.subformula)
    is_terminal[goal_states] = True

    matrix = storm_model.transition_matrix
    choice_offsets = np.array(
        [matrix.get_row_group_start(state) for state in range(storm_model.nr_states)]
    )
    choice_states = choice_offsets.searchsorted(np.arange(matrix.nr_rows), "right") - 1
    row_lengths = [len(matrix.get_row(row)) for row in range(matrix.nr_rows)]
    choices = np.arange(matrix.nr_rows).repeat(row_lengths)
    states = choice_states[choices]
    next_states, probabilities = np.array([(entry.column, entry.value) for entry in matrix]).T
    next_states = next_states.astype(int)

    operator = str(formula)[0]
    is_probability = operator == "P"
    if is_probability:
        rewards = np.isin(next_states, goal_states)
    else:
        rewards = compute_choice_rewards(storm_model, operator, choice_states)[choices]
    is_chain_cost = not is_probability and not storm_model.is_nondeterministic_model
    is_minimum = "min=?" in str(formula) or is_chain_cost
    columns = Columns(
        state=states,
        action=choices - choice_offsets[states],
        next_state=next_states,
        probability=probabilities,
        reward=rewards * (-1.0 if is_minimum else 1.0) + 0.0,  # the sum turns -0.0 into 0.0
    )
    is_kept = ~is_terminal[states] & (probabilities > 0)
    case = Case(
        columns=Columns._make(column[is_kept] for column in columns),
        terminal_states=np.flatnonzero(is_terminal).tolist(),
        discount=1.0,
        start=storm_model.initial_states[0],
    )
    return case, StormQuery(goal_states, is_probability, is_minimum)


def benchmark_query(case, query):
    """Return the state count, and the seconds of `solve` and of Storm's sound solver."""
    seconds, solution = measure_median_seconds(
        lambda: partial(mdp_agents.solve, case.build_model())
    )
    run_storm = prepare_storm_query(case, query, is_sound=True)
    storm_seconds, storm_result = measure_median_seconds(lambda: run_storm)
    expected_value = float(storm_result.get_value(case.start))
    assert np.isclose(abs(solution.start_value), expected_value, rtol=1e-5, atol=0)
    return len(solution.values), seconds, storm_seconds


def main(model_directory):
    """Run the queries on the models in `model_directory`, and print a Markdown table."""
    mdp_agents.precompile()
    print("| model, query | type | states | ms | speed-up |\n|---|---|--:|--:|--:|")
    speedups = []
    for model_name, property_name, constants in QUERIES:
        case, query = load_case(model_directory / f"{model_name}.jani", property_name, constants)
        state_count, seconds, storm_seconds = benchmark_query(case, query)
        speedups.append(storm_seconds / seconds)
        query_type = "probability" if query.is_probability else "reward"
        cells = f"{state_count:,} | {seconds * 1e3:.3g} | {speedups[-1]:.1f}x"
        print(f"| {model_name}, {property_name} | {query_type} | {cells} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(speedups):.1f}x.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
