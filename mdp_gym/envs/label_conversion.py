"""Support for Gymnasium's array conversion wrappers, such as `NumpyToTorch`.

They convert every value of `info`. A batch of non-numeric labels is an object array, on which they
raise `BufferError`, and they rebuild a string from a generator, which destroys its text.
"""

from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from gymnasium.wrappers.array_conversion import array_conversion


@cache
def register_label_conversions() -> None:
    """Make the wrappers pass strings and object arrays through, since neither has a tensor form."""
    if find_spec("array_api_compat") is None:  # the wrappers cannot be imported without it
        return
    convert_numeric_array = array_conversion.dispatch(np.ndarray)

    def convert_array(value: NDArray[Any], xp: ModuleType, device: object = None) -> object:
        return value if value.dtype == object else convert_numeric_array(value, xp, device)

    array_conversion.register(np.ndarray, convert_array)
    array_conversion.register(str, lambda value, xp, device=None: value)
