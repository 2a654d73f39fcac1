"""Adapters for other MDP solvers.

Each `prepare_*` function builds a solver's model, and returns a function that solves it.
"""

import json
import subprocess
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from families import Case, Columns
from scipy.sparse import csr_matrix
from timing import SubprocessResult
lazy import stormpy
lazy from quantecon.markov import DiscreteDP, backward_induction
lazy from stormpy import datastructures, environments, models

# A thousand times looser than the default tolerance of `mdp_agents.solve`.
REFERENCE_TOLERANCE = 1e-6


class ChoiceMatrix(NamedTuple):
    """An MDP with the state, action, transition row and mean reward of each choice."""

    states: np.ndarray
    actions: np.ndarray
    transitions: csr_matrix
    rewards: np.ndarray


class StormQuery(NamedTuple):
    """The minimum or maximum of the probability of, or the reward until, reaching `goal_states`."""

    goal_states: list[int]
    is_probability: bool
    is_minimum: bool


def build_choice_matrix(case: Case) -> ChoiceMatrix:
    """Convert `case`, giving each terminal state a zero-reward self-loop."""
    terminal_states = np.array(case.terminal_states, dtype=int)
    self_loops = Columns(
        state=terminal_states,
        action=np.zeros_like(terminal_states),
        next_state=terminal_states,
        probability=np.ones(len(terminal_states)),
        reward=np.zeros(len(terminal_states)),
    )
    columns = Columns._make(map(np.append, case.columns, self_loops, strict=True))
    action_count = columns.action.max() + 1
    keys, rows = np.unique(columns.state * action_count + columns.action, return_inverse=True)
    states, actions = np.divmod(keys, action_count)
    transitions = csr_matrix(
        (columns.probability, (rows, columns.next_state)),
        shape=(len(keys), columns.state.max() + 1),
    )
    rewards = np.bincount(rows, columns.probability * columns.reward)
    return ChoiceMatrix(states, actions, transitions, rewards)


def _build_quantecon_problem(case: Case):
    matrix = build_choice_matrix(case)
    return DiscreteDP(
        matrix.rewards, matrix.transitions, case.discount, matrix.states, matrix.actions
    )


def prepare_quantecon(case: Case, method: str):
    """Prepare QuantEcon's infinite-horizon solver with the given `method`."""
    problem = _build_quantecon_problem(case)
    return lambda: problem.solve(method, epsilon=REFERENCE_TOLERANCE, max_iter=100_000).v


def prepare_quantecon_backward_induction(case: Case, horizon: int):
    """Prepare QuantEcon's finite-horizon solver, for the values before the first step."""
    problem = _build_quantecon_problem(case)
    return lambda: backward_induction(problem, horizon)[0][0]


def prepare_mdpsolver(case: Case, **solve_arguments):
    """Prepare mdpsolver, which runs in a subprocess and reports its own time."""
    matrix = build_choice_matrix(case)
    state_boundaries = np.flatnonzero(np.diff(matrix.states)) + 1
    choices_by_state = np.split(np.arange(len(matrix.states)), state_boundaries)
    transitions = matrix.transitions.tolil()
    model_arguments = {
        "discount": min(case.discount, 0.99999),  # mdpsolver validates it even if it is unused
        "rewards": [matrix.rewards[choices].tolist() for choices in choices_by_state],
        "tranMatProbs": [transitions.data[choices].tolist() for choices in choices_by_state],
        "tranMatColumns": [transitions.rows[choices].tolist() for choices in choices_by_state],
    }
    server_path = Path(__file__).with_name("mdpsolver_server.py")
    command = ["uv", "run", "-q", "--no-project", "--python=3.14", "--with=mdpsolver", server_path]
    request = {"tolerance": REFERENCE_TOLERANCE} | solve_arguments
    messages = [model_arguments, request, request]  # the first request is a warm-up
    input_text = "".join(json.dumps(message) + "\n" for message in messages)

    def run_solver():
        process = subprocess.run(
            command, input=input_text, capture_output=True, text=True, check=True
        )
        return SubprocessResult(*json.loads(process.stdout.splitlines()[-1]))

    return run_solver


def _is_reachability_case(case: Case) -> bool:
    return case.columns.reward.max() > 0


def prepare_storm(case: Case, is_sound: bool):
    """Prepare Storm for an undiscounted `case`.

    If the case has a positive reward, the query is the maximum probability of reaching its first
    terminal state. Otherwise it is the minimum expected cost.
    """
    if _is_reachability_case(case):
        query = StormQuery(case.terminal_states[:1], is_probability=True, is_minimum=False)
    else:
        query = StormQuery(case.terminal_states, is_probability=False, is_minimum=True)
    return prepare_storm_query(case, query, is_sound)


def prepare_storm_query(case: Case, query: StormQuery, is_sound: bool):
    """Prepare Storm to compute values and a policy. A Markov chain uses its DTMC solver."""
    matrix = build_choice_matrix(case)
    state_count = matrix.transitions.shape[1]
    is_chain = len(matrix.states) == state_count
    entries = matrix.transitions.tocoo()
    builder = datastructures.SparseMatrixBuilder[float](
        force_dimensions=False, has_custom_row_grouping=not is_chain
    )
    group_starts = [] if is_chain else np.flatnonzero(np.diff(matrix.states, prepend=-1)).tolist()
    builder.add_next_values(
        entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), group_starts
    )
    labeling = models.StateLabeling(state_count)
    labeling.add_label("init")
    labeling.add_label_to_state("init", case.start)
    labeling.add_label("goal")
    for state in query.goal_states:
        labeling.add_label_to_state("goal", state)
    costs = models.SparseRewardModel[float](
        optional_state_action_reward_vector=list(abs(matrix.rewards))
    )
    components = models.SparseModelComponents[float](builder.build(), labeling, {"cost": costs})
    model = (models.SparseDtmc if is_chain else models.SparseMdp)[float](components)
    operator = "P" if query.is_probability else "R"
    if not is_chain:
        operator += "min" if query.is_minimum else "max"
    storm_property = stormpy.parse_property(f'{operator}=? [F "goal"]')
    environment = environments.sound() if is_sound else environments.Environment()
    return lambda: stormpy.model_checking(
        model, storm_property, extract_scheduler=not is_chain, environment=environment
    )


def extract_values(result, case: Case) -> np.ndarray:
    """Convert any reference solver's `result` to an array of values. This step is not timed."""
    if isinstance(result, SubprocessResult):
        return np.array(result.values)
    if isinstance(result, np.ndarray):
        return result
    state_count = case.build_model().num_states
    values = np.array([float(result.get_value(state)) for state in range(state_count)])
    values[case.terminal_states] = 0
    return values if _is_reachability_case(case) else -values


REFERENCE_SOLVERS = {
    "QuantEcon MPI": partial(prepare_quantecon, method="mpi"),
    "QuantEcon PI": partial(prepare_quantecon, method="pi"),
    "mdpsolver": prepare_mdpsolver,
    "Storm sound": partial(prepare_storm, is_sound=True),
    "Storm default": partial(prepare_storm, is_sound=False),
}
