"""Private names of CPython and its standard library. Opcodes are in `cpython_bytecode`."""

import copyreg
import platform
import random
import sys
from collections.abc import Callable
from random import Random
from typing import Any

from .version_checks import Dependency

CPYTHON = Dependency(
    installed=f"{platform.python_implementation()} {platform.python_version()}",
    supported="CPython 3.15",
)

_IMMUTABLE_TYPE_FLAG = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

# An alias, because a wrapper would add a frame and a call to every `sys.monitoring` callback.
get_frame = sys._getframe


def check_cpython_support() -> None:
    """Raise `UnsupportedVersionError` if `override_randbelow` would have no effect."""
    CPYTHON.get_attribute(Random, "_randbelow")


def get_global_random() -> Random:
    """Return the generator behind the functions of the `random` module."""
    generator: Random = CPYTHON.get_attribute(random, "_inst")
    return generator


def get_system_random_entry() -> tuple[dict[str, Any], str]:
    """Return the namespace and the name under which `SystemRandom` finds `os.urandom`."""
    CPYTHON.get_attribute(random, "_urandom")
    return vars(random), "_urandom"


def override_randbelow[R: Random](cls: type[R], method: Callable[[R, int], int]) -> None:
    """Make `cls` call `method(self, n)` for each uniform integer in `range(n)`.

    `randrange`, `choice`, `shuffle` and `sample` then make one call per integer, instead of
    rejection sampling from `getrandbits`.
    """
    cls._randbelow = method  # type: ignore[attr-defined]


def get_slot_names(cls: type) -> list[str]:
    """Return the mangled names of the slots of `cls`, including inherited ones."""
    try:
        return copyreg._slotnames(cls)  # type: ignore[attr-defined, no-any-return]
    except AttributeError:
        # Called for every object in a snapshot, so the check runs only after a failure.
        CPYTHON.get_attribute(copyreg, "_slotnames")
        raise


def is_immutable_type(cls: type) -> bool:
    """Return whether `cls` rejects assignment to its attributes, as built-in types do."""
    return bool(CPYTHON.get_attribute(cls, "__flags__") & _IMMUTABLE_TYPE_FLAG)
