"""Draws with too many values to enumerate, which can serve only as seeds.

A generator with such a seed is treated as an independent random stream. Two generators with the
same seed are not independent, so each seed records the streams that it has started.
"""

import operator
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from ...private_api.cpython_internals import get_frame
from ..exceptions import BranchLimitError, NotEnumerableError
from .call_status import CallStatus
from .choice_sequence import ChoiceSequence


def draw_integer(choices: ChoiceSequence, value_count: int, low: int = 0) -> Any:
    """Return a uniform integer from `low`, which is a `WideInteger` if it is not enumerable."""
    if value_count > choices.max_value_count:
        return WideInteger(choices.status, set(), (0,))
    return low + choices.choose_index(value_count)


class WideSeed:
    """Stands for a `SeedSequence` or a bit generator whose entropy is random.

    Args:
        status: Receives the error of an unsupported use.
        used_streams: The streams that have been started. Seeds from one draw share this set.
        key: Distinguishes the seeds that are derived from one draw.
    """

    __slots__ = ("_key", "_spawn_count", "_status", "_used_streams")

    def __init__(
        self, status: CallStatus, used_streams: set[Hashable], key: tuple[Any, ...] = ()
    ) -> None:
        self._status = status
        self._used_streams = used_streams
        self._key = key
        self._spawn_count = 0

    def __deepcopy__(self, memo: object = None) -> WideSeed:
        return self.derive_seed()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._status.abort_run(
            NotEnumerableError(
                f"it reads the attribute {name} of a random seed or of a bit generator with a "
                "random seed, which has too many values to enumerate. Draw from a Generator"
            )
        )

    def register_stream(self, rng_type: type) -> bool:
        """Record that a generator of `rng_type` has this seed, and return whether it is first."""
        stream = rng_type.__name__, self._key
        is_first = stream not in self._used_streams
        self._used_streams.add(stream)
        return is_first

    def derive_seed(self, *key_suffix: object) -> WideSeed:
        """Return the seed that results from combining this one with `key_suffix`."""
        return WideSeed(self._status, self._used_streams, (*self._key, *key_suffix))

    def spawn(self, n_children: int) -> list[WideSeed]:
        """Return new seeds, as `SeedSequence.spawn` does."""
        first_index = self._spawn_count
        self._spawn_count += n_children
        return [self.derive_seed("spawn", index) for index in range(first_index, self._spawn_count)]

    def generate_state(self, *args: object, **kwargs: object) -> NoReturn:
        """Abort the run, because the caller needs a concrete value."""
        self._status.abort_conversion(get_frame(1), BranchLimitError())


ISeedSequence.register(WideSeed)


class WideInteger(WideSeed):
    """An integer draw plus a constant, which is the only element of its key."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int  # so that the env's `isinstance` checks pass

    def __deepcopy__(self, memo: object = None) -> WideInteger:
        return self

    item = __copy__ = __deepcopy__

    def __add__(self, other: Any) -> WideInteger:
        offset = self._key[0] + operator.index(other)
        return WideInteger(self._status, self._used_streams, (offset,))

    def __sub__(self, other: Any) -> WideInteger:
        return self + -operator.index(other)

    __radd__ = __add__


for _name in (
    *("index", "int", "float", "bool", "hash", "format", "str", "neg", "abs", "invert", "round"),
    *("eq", "ne", "lt", "le", "gt", "ge", "rsub", "mul", "rmul", "truediv", "rtruediv", "pow"),
    *("floordiv", "mod", "rmod", "divmod", "and", "rand", "or", "xor", "rxor", "lshift", "rshift"),
):
    setattr(WideInteger, f"__{_name}__", WideSeed.generate_state)


def find_wide_seed(seed: object) -> WideSeed | None:
    """Return the wide seed that is equivalent to `seed`, which may be a sequence of integers."""
    if isinstance(seed, WideSeed):
        return seed
    if not isinstance(seed, list | tuple | np.ndarray):
        return None
    items = list(seed.flat if isinstance(seed, np.ndarray) else seed)
    wide_items = [item for item in items if isinstance(item, WideSeed)]
    if not wide_items:
        return None
    key_suffix = [None if isinstance(item, WideSeed) else operator.index(item) for item in items]
    while key_suffix[-1] == 0:  # numpy pads a seed with zeros
        key_suffix.pop()
    return wide_items[0].derive_seed(*key_suffix if len(key_suffix) > 1 else ())
