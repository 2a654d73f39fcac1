"""Read, restore and compare the state of random generators."""

import gc
import random
import sys
from collections.abc import Hashable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState

from ..private_api.numpy_internals import get_global_random_state

type RandomGenerator = Generator | RandomState | BitGenerator | random.Random

GENERATOR_TYPES = (Generator, RandomState, random.Random)

# Limits on the search in `find_reachable_generators`, which may start from a large network.
_MAX_VISITED_OBJECTS = 2000
_MAX_REFERENTS_PER_OBJECT = 100


def get_generator_state(generator: RandomGenerator) -> Any:
    """Return the state of `generator`, in the format that `set_generator_state` accepts."""
    if isinstance(generator, random.Random):
        try:
            return generator.getstate()
        except NotImplementedError:  # SystemRandom, for example, exposes no state.
            return random.Random.getstate(generator)
    if isinstance(generator, RandomState):
        return generator.get_state(legacy=False)
    return _get_bit_generator(generator).state


def set_generator_state(generator: RandomGenerator, state: Any) -> None:
    """Restore `generator` to a `state` that `get_generator_state` returned."""
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, RandomState):
        generator.set_state(state)
    else:
        _get_bit_generator(generator).state = state


def compute_generator_key(generator: RandomGenerator) -> Hashable:
    """Return a hashable form of the state of `generator`, which changes with every draw."""
    return _freeze_state(get_generator_state(generator))


def compute_torch_rng_key() -> bytes | None:
    """Return the state of torch's CPU generator, or None if torch has not been imported."""
    torch = sys.modules.get("torch")
    return None if torch is None else bytes(torch.get_rng_state().numpy())


def compute_global_rng_key() -> Hashable:
    """Return a key that changes with every draw from `random`, `np.random` or torch."""
    numpy_key = compute_generator_key(get_global_random_state())
    return random.getstate(), numpy_key, compute_torch_rng_key()


def find_reachable_generators(root: object) -> list[RandomGenerator]:
    """Return the generators that a bounded breadth-first search reaches from `root`."""
    queue = [root]
    visited_ids = {id(root)}
    for value in queue:  # The loop appends to `queue`.
        for referent in _list_referents(value):
            if id(referent) not in visited_ids and len(queue) < _MAX_VISITED_OBJECTS:
                visited_ids.add(id(referent))
                queue.append(referent)
    return [value for value in queue if isinstance(value, GENERATOR_TYPES)]


def _list_referents(value: object) -> list[object]:
    if isinstance(value, FunctionType):
        used_globals = map(value.__globals__.get, value.__code__.co_names)
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, *used_globals]
    if isinstance(value, type | ModuleType):
        return []
    return gc.get_referents(value)[:_MAX_REFERENTS_PER_OBJECT]


def _get_bit_generator(generator: Generator | BitGenerator) -> BitGenerator:
    return generator.bit_generator if isinstance(generator, Generator) else generator


def _freeze_state(state: Any) -> Hashable:
    if isinstance(state, dict):
        return tuple(map(_freeze_state, state.values()))
    return state.tobytes() if isinstance(state, np.ndarray) else state
