"""Real generators whose next outputs are extreme or repeated, so that rare branches are taken.

A Mersenne Twister returns the words of its state in order, each through an invertible tempering
function. Any sequence of outputs can therefore be produced by choosing the state.
"""

from random import Random

import numpy as np
from numpy.random import MT19937, Generator, RandomState
from numpy.typing import NDArray

from ...introspection.rng_state import set_generator_state

_STATE_WORD_COUNT = 624
_BIASED_WORD_COUNT = 48  # The other words are uniform, so that a rejection loop terminates.
_MAX_WORD = 2**32 - 1
# Keeps a uniform draw about 1e-8 from 0 and 1, where rounding in a cumulative sum would matter.
_EXTREME_WORD_MARGIN = 32
_PATTERN_COUNT = 100  # The number of distinct states, which are cached.
_RANDOM_STATE_VERSION = 3  # The first element of `Random.getstate()`.
# The tempering steps of MT19937 in reverse order, as (left shift, mask). A mask of -1 is all ones.
_REVERSED_TEMPERING_STEPS = ((-18, -1), (15, 0xEFC60000), (7, 0x9D2C5680), (-11, -1))


class BiasedRngBackend:
    """An `RngBackend` that biases the state of a generator at its first use in each env call."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._bit_generator = MT19937(0)
        self._generators: dict[type, Generator | RandomState | Random] = {
            Generator: Generator(self._bit_generator),
            RandomState: RandomState(self._bit_generator),
            Random: Random(0),
        }
        self._state_by_pattern: dict[int, list[int]] = {}
        self._loaded_types: set[type] = set()

    def begin_call(self) -> None:
        """Mark the start of an env call, so that each generator gets a new biased state."""
        self._loaded_types.clear()

    def __call__(self, generator_type: type) -> Generator | RandomState | Random:
        """Return the generator that serves the draws from a proxy of `generator_type`."""
        if generator_type not in self._loaded_types:
            self._loaded_types.add(generator_type)
            self._load_biased_state(generator_type)
        return self._generators[generator_type]

    def _load_biased_state(self, generator_type: type) -> None:
        pattern = int(self._rng.integers(_PATTERN_COUNT))
        if pattern not in self._state_by_pattern:
            self._state_by_pattern[pattern] = _invert_tempering(self._sample_outputs()).tolist()
        words = self._state_by_pattern[pattern]
        if generator_type is Random:
            # The last element of the inner tuple is the position of the next word.
            set_generator_state(
                self._generators[Random], (_RANDOM_STATE_VERSION, (*words, 0), None)
            )
        else:
            state = {"bit_generator": "MT19937", "state": {"key": words, "pos": 0}}
            set_generator_state(self._bit_generator, state)

    def _sample_outputs(self) -> NDArray[np.int64]:
        """Return uniform words, with a periodic run of mostly extreme ones near the beginning."""
        rng = self._rng
        words = rng.integers(_MAX_WORD + 1, size=_STATE_WORD_COUNT)
        small = (2 ** rng.uniform(5, 31, _BIASED_WORD_COUNT)).astype(np.int64)
        smallest = np.full(_BIASED_WORD_COUNT, _EXTREME_WORD_MARGIN)
        candidates = np.array(
            [smallest, _MAX_WORD - smallest, small, _MAX_WORD - small, words[:_BIASED_WORD_COUNT]]
        )
        candidate_rows = rng.integers(len(candidates), size=_BIASED_WORD_COUNT)
        biased_words = candidates[candidate_rows, np.arange(_BIASED_WORD_COUNT)]
        period = rng.choice([1, 1, 2, 4, _BIASED_WORD_COUNT])
        start = rng.choice([0, 0, 1, 2, 4])
        words[start:_BIASED_WORD_COUNT] = np.resize(
            biased_words[:period], _BIASED_WORD_COUNT - start
        )
        return words


def _invert_tempering(outputs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the state words for which the Mersenne Twister returns `outputs`."""
    words = outputs
    for shift, mask in _REVERSED_TEMPERING_STEPS:
        tempered = words
        for _ in range(32 // abs(shift)):  # Each iteration recovers `abs(shift)` more bits.
            words = tempered ^ ((words << shift if shift > 0 else words >> -shift) & mask)
    return words
