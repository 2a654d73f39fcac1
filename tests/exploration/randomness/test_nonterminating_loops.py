"""Tests that a redraw loop which cannot end is rejected with that cause."""

import random

import pytest
from custom_envs import make_one_step_env

from mdp_gym import ModelError, explore


def redraw_occupied_cell(rng):
    while rng.integers(3) in {0, 1, 2}:
        pass


def redraw_without_branching(rng):
    while rng.random() < 1.0:
        pass


def redraw_from_seeded_generator(rng):
    seeded_rng = random.Random(1)
    while seeded_rng.random() < 2:
        pass


def redraw_in_generator_expression(rng):
    return next(cell for cell in iter(lambda: rng.integers(3), None) if cell > 2)


def record_every_attempt(rng):
    attempts = []
    while (cell := rng.integers(3)) < 3:
        attempts.append(cell)


def test_error_names_loop():
    line = redraw_occupied_cell.__code__.co_firstlineno + 1
    with pytest.raises(ModelError, match=f"line {line} of redraw_occupied_cell can redraw forever"):
        explore(make_one_step_env(redraw_occupied_cell))


@pytest.mark.parametrize(
    "draw_reward",
    [
        redraw_from_seeded_generator,
        pytest.param(redraw_without_branching, marks=pytest.mark.slow),
        pytest.param(redraw_in_generator_expression, marks=pytest.mark.slow),
        pytest.param(record_every_attempt, marks=pytest.mark.slow),
    ],
)
def test_loop_is_stopped_by_draw_count(draw_reward):
    with pytest.raises(ModelError, match="redraw loop may never end"):
        explore(make_one_step_env(draw_reward))
