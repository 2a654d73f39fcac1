"""Seeded families of MDPs, as plain columns from which any solver's model can be built."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import poisson

import mdp_gym


class Columns(NamedTuple):
    """The arguments of `mdp_gym.from_arrays`, with one entry per outcome."""

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray


@dataclass(frozen=True)
class Case:
    """One MDP, independent of any solver's format.

    Attributes:
        columns: The outcomes, sorted by state, action and next state.
        terminal_states: The indices of the terminal states.
        discount: The discount factor.
        start: The index of the start state.
    """

    columns: Columns
    terminal_states: list[int]
    discount: float
    start: int = 0

    def build_model(self) -> mdp_gym.Model:
        """Build a new `Model` from the columns."""
        return mdp_gym.from_arrays(
            *self.columns, start=self.start, ends=self.terminal_states, discount=self.discount
        )


def build_case(blocks, terminal_states, discount) -> Case:
    """Build a case from `blocks`, each a tuple of the five columns that broadcast together.

    Outcomes of terminal states and outcomes of probability 0 are dropped.
    """
    flat_blocks = [map(np.ravel, np.broadcast_arrays(*block)) for block in blocks]
    columns = Columns._make(map(np.concatenate, zip(*flat_blocks, strict=True)))
    order = np.lexsort((columns.next_state, columns.action, columns.state))
    is_kept = ~np.isin(columns.state, terminal_states) & (columns.probability > 0)
    order = order[is_kept[order]]
    return Case(Columns._make(column[order] for column in columns), list(terminal_states), discount)


def permute_states(case: Case) -> Case:
    """Return `case` with its state indices shuffled, which destroys memory locality."""
    columns = case.columns
    permutation = np.random.default_rng(1).permutation(columns.next_state.max() + 1)
    block = columns._replace(
        state=permutation[columns.state], next_state=permutation[columns.next_state]
    )
    permuted_case = build_case([block], permutation[case.terminal_states], case.discount)
    return replace(permuted_case, start=permutation[case.start])


def make_tram(state_count, discount):
    """Return the flaky tram, which is acyclic apart from self-loops."""
    states = np.arange(state_count - 1)
    first_half = states[: state_count // 2]
    second_half = states[state_count // 2 :]
    blocks = [
        (states, 0, states + 1, 1.0, -1.0),
        (first_half, 1, [2 * first_half + 1, first_half], [[0.6], [0.4]], -2.0),
        (second_half, 1, state_count - 1, 1.0, -max(state_count, 100.0)),
    ]
    return build_case(blocks, [state_count - 1], discount)


def _compute_slip_targets(side, action):
    """Return the next cells of `action` in a square grid, with a slip to either side.

    The middle row is the intended direction. A move into a wall stays in its cell.
    """
    cells = np.pad(np.arange(side**2).reshape(side, side), 1, mode="edge")
    shifted_cells = [cells[1:-1, 2:], cells[2:, 1:-1], cells[1:-1, :-2], cells[:-2, 1:-1]]
    return np.array([shifted_cells[(action + turn) % 4].ravel() for turn in (-1, 0, 1)])


def make_grid(side, discount, slip=0.2):
    """Return a grid with random step costs, where a move slips sideways with probability `slip`."""
    cells = np.arange(side**2)
    costs = np.random.default_rng(2).uniform(1, 3, len(cells))
    probabilities = [[slip / 2], [1 - slip], [slip / 2]]
    blocks = [
        (cells, action, _compute_slip_targets(side, action), probabilities, -costs)
        for action in range(4)
    ]
    return build_case(blocks, cells[-1:], discount)


def make_lake(side, hole_fraction):
    """Return a slippery frozen lake, whose only reward is 1 for reaching the goal."""
    cells = np.arange(side**2)
    is_terminal = np.random.default_rng(3).random((side, side)) < hole_fraction
    is_terminal[:3, :3] = False
    is_terminal[-3:, -3:] = False
    is_terminal[-1, -1] = True
    blocks = []
    for action in range(4):
        next_cells = _compute_slip_targets(side, action)
        blocks.append((cells, action, next_cells, 1 / 3, 1.0 * (next_cells == cells[-1])))
    return build_case(blocks, np.flatnonzero(is_terminal), 1.0)


def make_garnet(state_count, discount, actions=5, branching=20):
    """Return a random MDP with `actions` actions per state and `branching` outcomes per action."""
    rng = np.random.default_rng(4)
    state, action, _ = np.ogrid[:state_count, :actions, :1]
    next_states = rng.integers(state_count, size=(state_count, actions, branching))
    probabilities = rng.dirichlet(np.ones(branching), size=(state_count, actions))
    rewards = rng.normal(size=(state_count, actions, 1))
    return build_case([(state, action, next_states, probabilities, rewards)], [], discount)


def make_inventory(capacity, discount, max_order=100, mean_demand=20):
    """Return an inventory control problem with truncated Poisson demand."""
    demand = np.arange(2 * mean_demand + 1)
    probabilities = poisson.pmf(demand, mean_demand) / poisson.cdf(demand[-1], mean_demand)
    blocks = []
    for order in range(max_order + 1):
        stock = np.arange(capacity - order + 1)[:, None]
        sales = np.minimum(stock + order, demand)
        next_stock = stock + order - sales
        profit = 5 * sales - 2 * order - 30 * (order > 0) - next_stock / 20
        blocks.append((stock, order, next_stock, probabilities, profit))
    return build_case(blocks, [], discount)


def make_queues(length, discount):
    """Return a tandem of two queues, each with a choice of slow or fast service."""
    state = np.arange(length**2)
    first_queue, second_queue = np.divmod(state, length)
    next_states = [
        state + length * (first_queue < length - 1),
        state + (1 - length) * ((first_queue > 0) & (second_queue < length - 1)),
        state - (second_queue > 0),
        state,
    ]
    blocks = []
    for action in range(4):
        service_rates = [0.35 if is_fast else 0.2 for is_fast in divmod(action, 2)]
        probabilities = np.round([0.3, *service_rates, 0.7 - sum(service_rates)], 12)[:, None]
        costs = (first_queue + 2 * second_queue) / length + 4 * sum(service_rates)
        blocks.append((state, action, next_states, probabilities, -costs))
    return build_case(blocks, [], discount)


def make_rooms(room_count, discount, width=4):
    """Return a sequence of `room_count` cyclic components of `width` states each."""
    rng = np.random.default_rng(5)
    terminal_state = room_count * width
    state, action = np.mgrid[:terminal_state, :3]
    room_start = state - state % width
    exit_state = room_start + width + rng.integers(width, size=state.shape)
    exit_probability = rng.uniform(0.1, 0.6, state.shape)
    costs = rng.uniform(1, 3, state.shape)
    next_states = [
        np.minimum(exit_state, terminal_state),
        room_start + (state + action + 1) % width,
    ]
    block = (state, action, next_states, [exit_probability, 1 - exit_probability], -costs)
    return build_case([block], [terminal_state], discount)


def make_corridor(length, discount):
    """Return a controlled, nearly unbiased random walk with a terminal state on one side."""
    rng = np.random.default_rng(6)
    state, action = np.mgrid[:length, :3]
    forward_probability = rng.uniform(0.4, 0.6, state.shape)
    costs = rng.uniform(1, 2, state.shape)
    next_states = [state + 1, np.maximum(state - 1, 0)]
    block = (state, action, next_states, [forward_probability, 1 - forward_probability], -costs)
    return build_case([block], [length], discount)


def make_irregular(seed, size_range=(150, 3000), max_jump=None):
    """Return a random MDP whose optimal policy often takes exponentially long to terminate.

    A transition changes the state index by at most `max_jump`. If that is None it is sampled, and
    may be the state count.
    """
    rng = np.random.default_rng(seed)
    state_count = rng.integers(*size_range)
    action_count = rng.integers(1, 4)
    branching = rng.integers(2, 4)
    max_jump = max_jump or rng.choice([1, 2, 5, 30, state_count])
    state, action, _ = np.ogrid[:state_count, :action_count, :1]
    shape = (state_count, action_count, branching)
    jumps = rng.integers(-max_jump, max_jump + 1, size=shape)
    next_states = np.clip(state + jumps, 0, state_count + 1)
    next_states[..., 0] = np.minimum(state + 1, state_count)[..., 0]  # makes every policy proper
    next_states[0, :, 1] = rng.choice([0, state_count + 1])
    concentration = np.ones(branching) * rng.choice([0.5, 3, 30])
    probabilities = rng.dirichlet(concentration, size=(state_count, action_count))
    probabilities = (probabilities + 0.01) / (1 + 0.01 * branching)
    reward_variants = [
        -rng.uniform(1, 2, shape),  # minimum cost
        rng.uniform(0, 1, shape),  # maximum lifetime
        rng.normal(size=shape),  # mixed signs
        1.0 * (next_states == state_count),  # maximum reachability
        -1.0 * (next_states == state_count),  # minimum reachability
    ]
    rewards = reward_variants[rng.integers(len(reward_variants))]
    discount = rng.choice([1.0] * 5 + [0.5, 0.9, 0.999, 1 - 1e-9])
    block = (state, action, next_states, probabilities, rewards)
    return build_case([block], [state_count, state_count + 1], discount)


def make_protocol(task_count, phase_count, reachability=False):
    """Return two interleaved processes, in the style of model checking benchmarks.

    The interleaving does not affect the value, so most states have a tie. By default the MDP is
    acyclic and the cost is time. With `reachability`, a step may fail permanently or restart its
    task, and the only reward is 1 for completion.
    """
    length = task_count * phase_count
    all_states = np.arange((length + 1) ** 2)
    success_state = all_states[-1]
    failure_state = success_state + 1
    blocks = []
    for action, stride in enumerate([length + 1, 1]):
        progress = all_states // stride % (length + 1)
        states = all_states[progress < length]
        phase = progress[progress < length] % phase_count
        if reachability:
            restart_states = states - stride * phase * (action == 0)
            failure_states = np.full_like(states, failure_state)
            next_states = np.array([states + stride, restart_states, failure_states])
            probabilities = [[0.899], [0.1], [0.001]]
            rewards = 1.0 * (next_states == success_state)
        else:
            next_states = [states + stride, states + stride * (phase_count - phase)]
            probabilities = [[0.75], [0.25]]
            rewards = -1.0 * (phase % 3 == 0)
        blocks.append((states, action, next_states, probabilities, rewards))
    terminal_states = [success_state, failure_state] if reachability else [success_state]
    return build_case(blocks, terminal_states, 1.0)
