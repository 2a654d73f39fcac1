"""Detection of a policy function that samples its action, by repeating queries."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice

import numpy as np

from mdp_gym.introspection.rng_state import (
    compute_generator_key,
    compute_global_rng_key,
    find_reachable_generators,
)
from mdp_gym.utils.argument_checks import SUM_TOLERANCE
from mdp_gym.utils.type_aliases import Floats

from .adapters import PredictorPolicy

type PolicyOutput = int | Floats | None
"""An action index, the probability of each action, or None where the policy is undefined."""

# The number of repeated queries. It never depends on the clock, so neither does any result.
DEFAULT_QUERY_COUNT = 2000
# For a policy that advanced a random generator. That alone does not make it stochastic: an
# epsilon-greedy policy draws a number even if epsilon is 0.
_RNG_QUERY_COUNT = 100_000
# For an agent that was called with `deterministic=True` and advanced no generator.
_PREDICTOR_QUERY_COUNT = 64


def collect_deterministic_outputs[Input](
    query: Callable[[Input], PolicyOutput],
    inputs: Sequence[Input],
    *,
    policy: object,
    get_state_label: Callable[[Input], object],
    hint: str,
) -> list[PolicyOutput]:
    """Return `query` of each of `inputs`, after testing that repeated queries agree.

    Args:
        query: Returns the policy's output for one input.
        inputs: The inputs to query.
        policy: The object behind `query`, which is searched for random generators.
        get_state_label: Returns the state of an input, for the error message.
        hint: The fix that the error message suggests.

    Raises:
        ValueError: Two queries of one input returned different outputs.
    """
    generators = find_reachable_generators(policy)

    def compute_rng_keys() -> list[object]:
        return [compute_global_rng_key(), *map(compute_generator_key, generators)]

    def repeat_queries(query_count: int) -> None:
        stride = len(inputs) // query_count + 1
        samples = cycle(zip(inputs[::stride], outputs[::stride], strict=True))
        for query_input, expected in islice(samples, query_count):
            actual = query(query_input)
            if actual is not expected and not _are_outputs_equal(actual, expected):
                raise ValueError(
                    "the policy returned different actions in state "
                    f"{get_state_label(query_input)!r}. {hint}"
                )

    initial_rng_keys = compute_rng_keys()
    outputs = list(map(query, inputs))
    is_predictor = isinstance(policy, PredictorPolicy)
    repeat_queries(_PREDICTOR_QUERY_COUNT if is_predictor else DEFAULT_QUERY_COUNT)
    if compute_rng_keys() != initial_rng_keys:
        repeat_queries(_RNG_QUERY_COUNT)
    return outputs


def _are_outputs_equal(first: PolicyOutput, second: PolicyOutput) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        # The rounding of a neural network can vary between calls.
        return bool(np.abs(first - second).max() <= SUM_TOLERANCE)
    return type(first) is type(second) and first == second
