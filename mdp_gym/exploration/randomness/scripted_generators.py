"""Implement the methods of numpy's and Python's generators on top of a `ChoiceSequence`.

Each numpy method first calls the real method. That call validates the arguments, and its result is
the template for the type, shape and dtype of the scripted result. The signatures are numpy's, and
accept whatever numpy does.
"""

import builtins
import math
from collections.abc import Callable
from copy import copy
from random import Random
from typing import Any, NoReturn

import numpy as np
from numpy.random import MT19937, Generator, RandomState

from ...private_api.cpython_internals import override_randbelow
from ..exceptions import CONTINUOUS_DRAW_HINT, BranchLimitError, NotEnumerableError
from .choice_sequence import ChoiceSequence
from .distributions import (
    MAX_SUPPORT_SIZE,
    CountDistribution,
    normalize_weights,
    tabulate_binomial,
    tabulate_hypergeometric,
    tabulate_logseries,
    tabulate_negative_binomial,
    tabulate_poisson,
)
from .symbolic_uniform import SymbolicUniform, convert_float, draw_uniform
from .wide_seeds import WideInteger, draw_integer

# A last multinomial probability within this distance of the remainder is used as it is.
_REMAINDER_TOLERANCE = 1e-12
_SYMBOLIC_TYPES = frozenset({SymbolicUniform, WideInteger})


class _ScriptedNumpyRng:
    """The methods that `Generator` and `RandomState` have in common."""

    def __init__(self, choices: ChoiceSequence, real_rng: Any) -> None:
        self._choices = choices
        self._real_rng = real_rng

    def __getattr__(self, name: str) -> Callable[..., np.ndarray]:
        def call_unsupported_method(*args: object, **kwargs: object) -> np.ndarray:
            result = getattr(self._real_rng, name)(*args, **kwargs)
            if isinstance(result, np.ndarray) and not result.size:
                return result
            if name in ("get_state", "set_state"):
                raise_generator_state_error(name)
            raise_unsupported_method_error(name)

        return call_unsupported_method

    def _draw_uniforms(self, template: object, low: Any = 0, high: Any = 1) -> Any:
        def draw_element(low: float, high: float) -> object:
            unit = draw_uniform(self._choices)
            value = unit if (low, high) == (0, 1) else unit * (float(high) - float(low)) + low
            return convert_float(value, np.float64) if isinstance(template, np.ndarray) else value

        return _draw_elementwise(draw_element, template, low, high)

    def _draw_integers(self, template: object, low: Any, high: Any, endpoint: bool) -> Any:
        def draw_element(low: int, high: int) -> object:
            return draw_integer(self._choices, int(high) + endpoint - int(low), int(low))

        bounds = (0, low) if high is None else (low, high)
        return _draw_elementwise(draw_element, template, *bounds)

    def _draw_indices(
        self, population_size: int, sample_size: int, replace: bool = False, p: Any = None
    ) -> list[int]:
        """Return an ordered sample from `range(population_size)`, with weights `p` if given."""
        choose_index = self._choices.choose_index
        if p is None and replace:
            return [choose_index(population_size) for _ in range(sample_size)]
        if population_size > MAX_SUPPORT_SIZE:
            raise BranchLimitError
        weights = None if p is None else np.asarray(p, dtype=float).tolist()
        remaining = [index for index in range(population_size) if weights is None or weights[index]]
        indices = []
        for _ in range(sample_size):
            if weights is None:
                position = choose_index(len(remaining))
            else:
                position = choose_index(normalize_weights([weights[i] for i in remaining]))
            indices.append(remaining[position] if replace else remaining.pop(position))
        return indices

    def _draw_weighted_items(self, a: Any, size: Any, axis: int, replace: bool, p: Any) -> Any:
        def draw_indices(population_size: int, sample_size: int) -> list[int]:
            return self._draw_indices(population_size, sample_size, replace, p)

        return _select_items(a, size, axis, draw_indices)

    def _draw_permutation(self, x: Any, axis: int) -> Any:
        size = np.shape(x)[axis] if np.ndim(x) else x
        return _select_items(x, size, axis, self._draw_indices)

    def _shuffle_in_place(self, x: Any, axis: int) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self._draw_permutation(x, axis)
        else:
            items = list(x)
            for new_index, old_index in enumerate(self._draw_indices(len(x), len(x))):
                x[new_index] = items[old_index]

    def _draw_counts(
        self, tabulate: Callable[..., CountDistribution], template: object, *parameters: Any
    ) -> Any:
        def draw_element(*arguments: Any) -> int:
            return tabulate(*arguments).choose_value(self._choices)

        return _draw_elementwise(draw_element, template, *parameters)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._draw_uniforms(self._real_rng.uniform(low, high, size), low, high)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        template = self._real_rng.exponential(scale, size)
        values = np.log(self._draw_uniforms(template)) * np.negative(scale, dtype=float)
        return values if isinstance(template, np.ndarray) else convert_float(values, float)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        template = self._real_rng.binomial(n, p, size)
        return self._draw_counts(lambda n, p: tabulate_binomial(int(n), float(p)), template, n, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        template = self._real_rng.negative_binomial(n, p, size)
        return self._draw_counts(tabulate_negative_binomial, template, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        template = self._real_rng.poisson(lam, size)
        return self._draw_counts(lambda mean: tabulate_poisson(float(mean)), template, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        def draw_element(p: float) -> int:
            return 1 + tabulate_negative_binomial(1, p).choose_value(self._choices)

        return _draw_elementwise(draw_element, self._real_rng.geometric(p, size), p)

    def logseries(self, p: Any, size: Any = None) -> Any:
        return self._draw_counts(tabulate_logseries, self._real_rng.logseries(p, size), p)

    def bytes(self, length: int) -> builtins.bytes:
        return bytes(self._choices.choose_index(256) for _ in self._real_rng.bytes(length))

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        template = self._real_rng.hypergeometric(ngood, nbad, nsample, size)
        return self._draw_counts(
            lambda *counts: tabulate_hypergeometric(*map(int, counts)),
            template,
            ngood,
            nbad,
            nsample,
        )

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """Draw each count from a binomial distribution, conditional on the earlier counts."""
        counts = self._real_rng.multinomial(n, pvals, size)
        trial_counts = np.broadcast_to(n, counts.shape[:-1])
        probabilities = np.broadcast_to(np.asarray(pvals, dtype=float), counts.shape)
        for row in np.ndindex(trial_counts.shape):
            remaining_trials = int(trial_counts[row])
            weights = probabilities[row].tolist()
            remainder = 1 - math.fsum(weights[:-1])
            if not abs(remainder - weights[-1]) < _REMAINDER_TOLERANCE:
                weights[-1] = max(remainder, 0.0)  # numpy ignores the last probability
            for index, weight in enumerate(weights):
                probability = weight / math.fsum(weights[index:]) if weight else 0.0
                count = tabulate_binomial(remaining_trials, probability).choose_value(self._choices)
                counts[(*row, index)] = count
                remaining_trials -= count
        return counts


class ScriptedGenerator(_ScriptedNumpyRng):
    """The scripted implementation of `numpy.random.Generator`."""

    def __init__(self, choices: ChoiceSequence) -> None:
        super().__init__(choices, Generator(MT19937(0)))

    def random(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        """Return symbolic draws from [0, 1). `out` is not supported."""
        if out is not None:
            raise_unsupported_method_error("random(out=...)")
        if size is None:
            return draw_uniform(self._choices)
        return self._draw_uniforms(self._real_rng.random(size, dtype))

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        """Return uniform integers from `low` to `high`."""
        is_narrow = type(low) is int and 0 < low < self._choices.max_value_count
        if is_narrow and high is size is None and dtype is np.int64:
            # Fast path for `integers(n)`, the most common call.
            return np.int64(self._choices.choose_index(low + bool(endpoint)))
        template = self._real_rng.integers(low, high, size, dtype, endpoint)
        return self._draw_integers(template, low, high, bool(endpoint))

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Return a sample from `a`."""
        self._real_rng.choice(a, size, replace, p, axis, shuffle)
        if p is None and not replace and not shuffle:
            return _select_items(a, size, axis, self._draw_unshuffled_indices)
        return self._draw_weighted_items(a, size, axis, replace, p)

    def _draw_unshuffled_indices(self, population_size: int, sample_size: int) -> list[int]:
        """Return a sample in the order of Floyd's algorithm, as numpy does for `shuffle=False`."""
        indices: list[int] = []
        for max_index in range(population_size - sample_size, population_size):
            index = self._choices.choose_index(max_index + 1)
            indices.append(max_index if index in indices else index)
        return indices

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """Return a copy of `x` that is permuted along `axis`."""
        self._real_rng.permutation(x, axis)
        return self._draw_permutation(x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Permute `x` in place along `axis`."""
        self._real_rng.shuffle(copy(x), axis)
        self._shuffle_in_place(x, axis)

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
        """Permute each slice of `x` along `axis` independently, or all of `x` if it is None."""
        items = np.array(x)
        result = self._real_rng.permuted(x, axis=axis, out=out)
        if axis is None:
            result[...] = self._draw_permutation(items.ravel(), axis=0).reshape(items.shape)
        elif items.size:
            result[...] = np.apply_along_axis(
                lambda row: self._draw_permutation(row, 0), axis, items
            )
        return result

    def multivariate_hypergeometric(
        self, colors: Any, nsample: int, size: Any = None, method: str = "marginals"
    ) -> Any:
        """Draw each count from a hypergeometric distribution, conditional on the earlier counts."""
        counts = self._real_rng.multivariate_hypergeometric(colors, nsample, size, method)
        color_counts = np.asarray(colors).tolist()
        for row in np.ndindex(counts.shape[:-1]):
            remaining_samples = int(nsample)
            for index, color_count in enumerate(color_counts):
                other_count = sum(color_counts[index + 1 :])
                distribution = tabulate_hypergeometric(color_count, other_count, remaining_samples)
                counts[(*row, index)] = count = distribution.choose_value(self._choices)
                remaining_samples -= count
        return counts


class ScriptedRandomState(_ScriptedNumpyRng):
    """The scripted implementation of `numpy.random.RandomState`."""

    def __init__(self, choices: ChoiceSequence) -> None:
        super().__init__(choices, RandomState(0))

    def random_sample(self, size: Any = None) -> Any:
        """Return symbolic draws from [0, 1)."""
        if size is None:
            return draw_uniform(self._choices)
        return self._draw_uniforms(self._real_rng.random_sample(size))

    random = random_sample

    def rand(self, *shape: int) -> Any:
        """Return symbolic draws from [0, 1), with the given `shape`."""
        return self.random_sample(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        """Return uniform integers from `low` to `high`, excluding `high`."""
        template = self._real_rng.randint(low, high, size, dtype)
        return self._draw_integers(template, low, high, endpoint=False)

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """Return uniform integers from `low` to `high` inclusive, or from 1 to `low`."""
        template = self._real_rng.random_integers(low, high, size)
        low, high = (1, low) if high is None else (low, high)
        return self._draw_integers(template, low, high, endpoint=True)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """Return a sample from `a`."""
        self._real_rng.choice(a, size, replace, p)
        return self._draw_weighted_items(a, size, 0, replace, p)

    def permutation(self, x: Any) -> Any:
        """Return a copy of `x` that is permuted along its first axis."""
        self._real_rng.permutation(x)
        return self._draw_permutation(x, axis=0)

    def shuffle(self, x: Any) -> None:
        """Permute `x` in place along its first axis."""
        self._real_rng.shuffle(copy(x))
        self._shuffle_in_place(x, axis=0)


class ScriptedRandom(Random):
    """The scripted implementation of `random.Random`, whose inherited methods call these."""

    def __init__(self, choices: ChoiceSequence) -> None:
        super().__init__(0)
        self._choices = choices
        self._real_rng = Random(0)

    def random(self) -> Any:
        """Return a symbolic draw from [0, 1)."""
        return draw_uniform(self._choices)

    def draw_integer_below(self, n: int) -> Any:
        """Return a uniform integer in `range(n)`."""
        return draw_integer(self._choices, n)

    def getrandbits(self, k: int, /) -> Any:
        """Return a uniform integer of `k` bits."""
        self._real_rng.getrandbits(k)
        return draw_integer(self._choices, 2 ** int(k))

    def binomialvariate(self, n: int = 1, p: float = 0.5) -> int:
        """Return the number of successes in `n` trials with success probability `p`."""
        self._real_rng.binomialvariate(n, p)
        return tabulate_binomial(int(n), float(p)).choose_value(self._choices)

    def getstate(self) -> NoReturn:
        """Raise `NotEnumerableError`, because a scripted generator has no state to return."""
        raise_generator_state_error("getstate")


override_randbelow(ScriptedRandom, ScriptedRandom.draw_integer_below)


def raise_generator_state_error(name: str) -> NoReturn:
    """Raise `NotEnumerableError` for `name`, which exposes the internal state of a generator."""
    raise NotEnumerableError(
        f"it accesses a generator's internal state through {name}, which lets it predict or "
        "repeat draws, so they cannot be enumerated as independent. Store the drawn values "
        "instead, or use monte_carlo_evaluation"
    )


def raise_unsupported_method_error(name: str) -> NoReturn:
    """Raise `NotEnumerableError` for the generator method or attribute `name`."""
    raise NotEnumerableError(
        f"it uses a generator's {name}, whose results are continuous or cannot be enumerated. "
        + CONTINUOUS_DRAW_HINT
    )


def _select_items(
    population: Any, size: Any, axis: int, draw_indices: Callable[[int, int], list[int]]
) -> Any:
    """Return the items at `draw_indices(population_size, sample_size)`, in the shape `size`.

    As in numpy, an integer `population` means `range(population)`.
    """
    items = np.asarray(population)
    population_size = items.shape[axis] if items.ndim else int(population)
    indices: int | np.ndarray
    if size is None:
        (indices,) = draw_indices(population_size, 1)
    else:
        flat_indices = draw_indices(population_size, int(np.prod(size)))
        indices = np.array(flat_indices, dtype=np.int64).reshape(size)
    return items.take(indices, axis) if items.ndim else indices


def _draw_elementwise(draw_element: Callable[..., Any], template: Any, *parameters: Any) -> Any:
    """Return a scalar or an array like `template`, by broadcasting `draw_element(*parameters)`.

    Symbolic elements are not converted to the type of `template`.
    """
    if not isinstance(template, np.ndarray):
        # Python numbers do not overflow, unlike numpy's small integers.
        scalars = (x.item() if isinstance(x, np.ndarray | np.generic) else x for x in parameters)
        element = draw_element(*scalars)
        return element if type(element) in _SYMBOLIC_TYPES else type(template)(element)
    columns = [
        # Broadcasting takes longer than the draws, so a Python number avoids it.
        [value] * template.size
        if type(value) in (int, float)
        else np.broadcast_to(value, template.shape).ravel().tolist()
        for value in parameters
    ]
    elements = list(map(draw_element, *columns))
    dtype = template.dtype if _SYMBOLIC_TYPES.isdisjoint(map(type, elements)) else object
    return np.fromiter(elements, dtype, len(elements)).reshape(template.shape)
