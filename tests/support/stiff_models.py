"""Models with distant goals or rare events. Some are returned with a closed-form start value."""

from fractions import Fraction

import numpy as np
from families import build_case


def make_path(length, discount, slip=0.0, step_reward=0.0, goal_reward=1.0, forward_action=1):
    """Return a line with a goal at one side. A move is reversed with probability `slip`."""
    states = np.arange(length)
    next_states = np.array([states + 1, np.maximum(states - 1, 0)])
    rewards = np.where(next_states == length, goal_reward, step_reward)
    blocks = [
        (states, forward_action, next_states, [[1 - slip], [slip]], rewards),
        (states, 1 - forward_action, next_states, [[slip], [1 - slip]], rewards),
    ]
    return build_case(blocks, [length], discount).build_model()


def make_maze(side, discount, seed, step_reward=0.0):
    """Return a random spanning tree of a grid, and the distance between its opposite corners.

    If `step_reward` is 0, reaching the goal has a reward of 1.
    """
    rng = np.random.default_rng(seed)
    cells = np.arange(side * side)
    goal = side * side - 1
    next_cells = np.repeat(cells, 4).reshape(-1, 4)  # a wall in every direction
    distances = {0: 0}
    stack = [0]
    while stack:
        cell = stack[-1]
        is_in_grid = [cell % side < side - 1, cell + side <= goal, cell % side > 0, cell >= side]
        unvisited_neighbors = [
            (direction, cell + offset)
            for direction, offset in enumerate([1, side, -1, -side])
            if is_in_grid[direction] and cell + offset not in distances
        ]
        if not unvisited_neighbors:
            stack.pop()
            continue
        direction, neighbor = unvisited_neighbors[rng.integers(len(unvisited_neighbors))]
        next_cells[cell, direction] = neighbor
        next_cells[neighbor, (direction + 2) % 4] = cell
        distances[neighbor] = len(stack)
        stack.append(neighbor)
    rewards = step_reward or 1.0 * (next_cells == goal)
    block = (cells[:, None], np.arange(4), next_cells, 1.0, rewards)
    return build_case([block], [goal], discount).build_model(), distances[goal]


def make_ladder(height, discount=1.0):
    """Return a line in which action 1 advances and action 0 restarts. The goal has reward 1."""
    states = np.arange(height)
    blocks = [(states, 0, 0, 1.0, 0.0), (states, 1, states + 1, 1.0, 1.0 * (states == height - 1))]
    return build_case(blocks, [height], discount).build_model()


def make_two_ladders(height):
    """Return a Markov chain that enters one of two lines, and its start value.

    Every step restarts with probability 1/2. Only the goal of the first line has a reward.
    """
    blocks = [(0, 0, np.array([1, height + 1]), np.array([0.625, 0.375]), 0.0)]
    for first_state in (1, height + 1):
        states = np.arange(first_state, first_state + height - 1)
        blocks.append((states, 0, states + 1, 0.5, 1.0 * (states + 1 == height)))
        blocks.append((states, 0, 0, 0.5, 0.0))
    return build_case(blocks, [height, 2 * height], 1.0).build_model(), 0.625


def make_standby_system(unit_count, failure_probability):
    """Return a system with redundant units whose lifetime is maximized, and its start value.

    The state is the number of failed units. Action 1 repairs faster, for a cost.
    """
    repair_options = [(0.125, 0.0), (0.5, 0.03125)]  # the probability and the cost
    states = np.arange(unit_count)
    next_states = [states + 1, np.maximum(states - 1, 0), states]
    blocks = []
    for action, (repair_probability, cost) in enumerate(repair_options):
        stay_probability = 1 - repair_probability - failure_probability
        probabilities = [[failure_probability], [repair_probability], [stay_probability]]
        blocks.append((states, action, next_states, probabilities, 1 - cost * (states > 0)))
    # Entry k is the optimal expected reward from state k until state k + 1 is first reached.
    passage_rewards = [1 / Fraction(failure_probability)]
    while len(passage_rewards) < unit_count:
        best_reward = max(
            Fraction(1 - cost) + Fraction(repair_probability) * passage_rewards[-1]
            for repair_probability, cost in repair_options
        )
        passage_rewards.append(best_reward / Fraction(failure_probability))
    return build_case(blocks, [unit_count], 1.0).build_model(), float(sum(passage_rewards))


def make_unstable_queue(length, goal_reward=1.0, has_risky_action=False):
    """Return a queue that drifts away from its goal under both actions, and its start value.

    The optional risky action terminates without a reward with probability 1/2.
    """
    states = np.arange(length)
    next_states = np.array([np.maximum(states - 1, 0), states + 1])
    rewards = goal_reward * (next_states == length)
    blocks = [
        (states, action, next_states, [[1 - service_probability], [service_probability]], rewards)
        for action, service_probability in enumerate([0.25, 0.125])
    ]
    terminal_states = [length]
    if has_risky_action:
        blocks.append((0, 2, length + 1, 1.0, 0.0))
        blocks.append((length + 1, 0, np.array([0, length + 2]), 0.5, 0.0))
        terminal_states.append(length + 2)
    return build_case(blocks, terminal_states, 1.0).build_model(), goal_reward


def make_stopping_walk(length, max_jump=1):
    """Return optimal stopping of a symmetric walk: a step costs 1, and stopping length^2 / 25."""
    states = np.arange(length + 1)
    jumps = np.r_[-max_jump:0, 1 : max_jump + 1][:, None]
    blocks = [
        (states, 0, np.clip(states + jumps, 0, length), 0.5 / max_jump, -1.0),
        (states, 1, 0, 1.0, -(length**2) / 25),
    ]
    return build_case(blocks, [0, length], 1.0).build_model()
