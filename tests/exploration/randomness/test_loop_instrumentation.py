"""Tests that loops which draw random numbers within one step are solved exactly."""

import itertools
import math
import sys

import pytest
from custom_envs import make_one_step_env

from mdp_agents import solve
from mdp_gym import ModelError, explore


def draw_three_distinct_cells(rng):
    cells = []
    for _ in range(3):
        while (cell := int(rng.integers(5))) in cells:
            pass
        cells.append(cell)
    return max(cells)


def draw_distinct_pair(rng):
    while True:
        pair = [rng.integers(3) for _ in range(2)]
        if pair[0] != pair[1]:
            return abs(pair[0] - pair[1])


def count_consecutive_successes(rng):
    count = 0
    while rng.random() < 0.5:
        count += 1
    return count * rng.integers(2)


def try_three_times(rng):
    for _ in range(3):
        if rng.integers(2):
            return 1
    return 0


def make_retry_loop(max_retries):
    def draw_cell(rng):
        count = 0
        while True:
            if count > max_retries:
                return 100
            count += 1
            if (cell := rng.integers(4)) > 1:
                return cell

    return draw_cell


def draw_cell_or_raise(rng):
    for _ in range(100):
        if (cell := rng.integers(6)) >= 4:
            return cell
    raise RuntimeError("no free cell")


def draw_cell_recursively(rng):
    cell = rng.integers(6)
    if cell < 4:
        return draw_cell_recursively(rng)
    return cell


def roll_until_five_sixes(rng):
    run_length = 0
    while run_length < 5:
        if (die := rng.integers(1, 7)) == 1:
            return 0
        run_length = run_length + 1 if die == 6 else 0
    return 6**5


def compute_squared_head_count(rng):
    head_count = 0
    for _ in range(40):
        head_count += rng.integers(2)
    return head_count**2


def compare_accepted_uniform(rng):
    draw = rng.random()
    while draw > 0.5:
        draw = rng.random()
    return draw < 0.1


def count_failures(rng):
    for count in itertools.count():
        if rng.random() < 0.9:
            return count


def walk_until_absorbed(rng):
    position = 3
    while 0 < position < 40:
        position += 2 * int(rng.integers(2)) - 1
    return position


@pytest.mark.parametrize(
    ("draw_reward", "expected_mean"),
    [
        (draw_three_distinct_cells, 3.5),
        (draw_distinct_pair, 4 / 3),
        (count_consecutive_successes, 0.5),
        (try_three_times, 7 / 8),
        (make_retry_loop(math.inf), 2.5),
        (make_retry_loop(0), 2.5 / 2 + 100 / 2),
        (make_retry_loop(9), 2.5 + 97.5 / 2**10),
        (make_retry_loop(10_000), 2.5),
        (draw_cell_or_raise, 4.5),
        (draw_cell_recursively, 4.5),
        (roll_until_five_sixes, 5 * 6**5 / (6**5 + 4)),
        (compute_squared_head_count, 410),
        (compare_accepted_uniform, 0.2),
        (count_failures, 1 / 9),
        (walk_until_absorbed, 3),
    ],
)
@pytest.mark.slow
def test_loop_has_expected_mean(draw_reward, expected_mean):
    solution = solve(make_one_step_env(draw_reward))
    assert solution.start_value == pytest.approx(expected_mean, rel=1e-12)


def test_unsupported_interpreter_rejects_only_envs_with_repeated_draws(monkeypatch):
    monkeypatch.setattr("mdp_gym.private_api.cpython_bytecode._SUPPORTED_INTERPRETERS", set())
    explore(make_one_step_env(lambda rng: rng.integers(3)))
    with pytest.raises(ModelError, match=r"cannot decode its bytecode\. Install CPython"):
        explore(make_one_step_env(count_failures))


def test_monitoring_tool_id_is_released():
    tools_before = list(map(sys.monitoring.get_tool, range(6)))
    explore(make_one_step_env(draw_distinct_pair))
    assert list(map(sys.monitoring.get_tool, range(6))) == tools_before
