"""Private names and undocumented behavior of numpy."""

from typing import Any

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState

from .version_checks import Dependency

NUMPY = Dependency(installed=f"numpy {np.__version__}", supported="numpy 2.5")

# The module that constructs generators during unpickling and copying.
UNPICKLING_MODULE = "numpy.random._pickle"


def get_global_random_state() -> RandomState:
    """Return the generator behind the functions of the `numpy.random` module."""
    generator: RandomState = NUMPY.get_attribute(NUMPY.get_attribute(np.random, "mtrand"), "_rand")
    return generator


def get_seed_entropy_entry() -> tuple[dict[str, Any], str]:
    """Return the namespace and the name of the function that seeds `SeedSequence(None)`."""
    NUMPY.get_attribute(np.random.bit_generator, "randbits")
    return vars(np.random.bit_generator), "randbits"


def get_bit_generator(generator: Generator | RandomState) -> BitGenerator:
    """Return the bit generator that holds the state of `generator`."""
    if isinstance(generator, Generator):
        return generator.bit_generator
    bit_generator: BitGenerator = NUMPY.get_attribute(generator, "_bit_generator")
    return bit_generator


def is_read_only_error(error: Exception) -> bool:
    """Return whether `error` reports a write to an array that is not writeable.

    numpy raises a plain `ValueError` with no attributes, so only the message identifies it.
    """
    return "read-only" in str(error)
