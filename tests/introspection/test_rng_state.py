"""Reading, restoring and finding random generators."""

import random

import numpy as np
import pytest

from mdp_gym.introspection.rng_state import (
    compute_generator_key,
    compute_global_rng_key,
    find_reachable_generators,
    get_generator_state,
    set_generator_state,
)


@pytest.mark.parametrize(
    ("make_generator", "draw"),
    [
        (random.Random, random.Random.random),
        (np.random.default_rng, np.random.Generator.random),
        (np.random.RandomState, np.random.RandomState.standard_normal),
        (np.random.MT19937, np.random.MT19937.random_raw),
    ],
)
def test_key_changes_with_each_draw_and_state_round_trips(make_generator, draw):
    generator = make_generator(0)
    state = get_generator_state(generator)
    keys = [compute_generator_key(generator)]
    values = []
    for _ in range(3):
        values.append(draw(generator))
        keys.append(compute_generator_key(generator))
    assert len(set(keys)) == 4

    set_generator_state(generator, state)
    assert compute_generator_key(generator) == keys[0]
    assert [draw(generator) for _ in range(3)] == values


def test_system_random_has_constant_key():
    generator = random.SystemRandom()
    key = compute_generator_key(generator)
    generator.random()
    assert compute_generator_key(generator) == key


@pytest.mark.parametrize("module", [random, np.random])
def test_global_key_changes_only_with_global_draws(module):
    key = compute_global_rng_key()
    np.random.default_rng(0).random()
    assert compute_global_rng_key() == key
    module.random()
    assert compute_global_rng_key() != key


def test_generators_are_found_in_closures_and_defaults():
    closure_rng = np.random.default_rng(0)
    default_rng = random.Random(0)

    def draw_sum(rng=default_rng):
        return closure_rng.random() + rng.random()

    assert set(find_reachable_generators(draw_sum)) == {closure_rng, default_rng}
    assert find_reachable_generators(lambda: 0) == []
