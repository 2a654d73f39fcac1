"""Operations that numba does not provide, as implemented for interpreted kernels.

`compiler` lowers each of them to LLVM instructions.
"""

from threading import Lock
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import NDArray

from mdp_gym.utils.type_aliases import Indices

type Index = int | np.integer[Any]  # numba infers the width and the signedness

_increment_lock = Lock()


def to_signed(number: SupportsInt) -> int:
    """Cast `number` to int64."""
    return int(number)


def to_unsigned(number: SupportsInt) -> int:
    """Cast `number` to uint64, which omits numba's check for a negative index."""
    return int(number)


def disable_loop_unrolling() -> None:
    """Optimize the calling function for size. Both casts have the same side effect.

    The engine's inner loops are too short to benefit from unrolling.
    """


def prefetch_element(array: NDArray[np.generic], index: Index) -> None:
    """Start loading `array[index]` into the CPU cache. An out-of-range `index` is safe."""


def load_atomic(counters: Indices, index: Index) -> int:
    """Return `counters[index]`, an int64 that is shared between threads."""
    return int(counters[index])


def increment_atomic(counters: Indices, index: Index) -> int:
    """Add 1 to `counters[index]`, a shared int64, and return its previous value."""
    with _increment_lock:
        previous = int(counters[index])
        counters[index] = previous + 1
    return previous
