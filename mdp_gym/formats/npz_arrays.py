"""Read a 1-D array from an untrusted `.npz` archive."""

import math
import zipfile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..utils.argument_checks import check_size


class ArraySpec(NamedTuple):
    """The dtype and the maximum length of a stored 1-D array."""

    dtype: str
    max_length: int


def read_array(archive: zipfile.ZipFile, name: str, spec: ArraySpec) -> NDArray[Any]:
    """Read the array `name`, checking its declared shape and dtype before allocating it."""
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        check_size(f"entries in {name}", math.prod(shape), spec.max_length)
        if dtype != spec.dtype or len(shape) != 1:
            raise ValueError(
                f"array {name!r} has dtype {dtype} and shape {shape}, expected a 1-D array of "
                f"{np.dtype(spec.dtype)}"
            )
        member.seek(0)
        array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        return array
