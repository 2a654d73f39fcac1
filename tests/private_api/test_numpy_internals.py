"""Tests of the wrappers for numpy's private names."""

import operator

import numpy as np
import pytest

from mdp_gym.private_api import numpy_internals
from mdp_gym.private_api.version_checks import UnsupportedVersionError


def test_global_random_state_backs_module_functions():
    generator = numpy_internals.get_global_random_state()
    assert numpy_internals.get_bit_generator(generator) is np.random.get_bit_generator()


@pytest.mark.parametrize("generator_type", [np.random.Generator, np.random.RandomState])
def test_bit_generator_is_constructor_argument(generator_type):
    bit_generator = np.random.PCG64(0)
    assert numpy_internals.get_bit_generator(generator_type(bit_generator)) is bit_generator


@pytest.mark.parametrize(
    "write",
    [
        lambda array: operator.setitem(array, 0, 1),
        lambda array: operator.iadd(array, 1),
        lambda array: array.fill(1),
        lambda array: array.sort(),
        lambda array: np.copyto(array, 1),
    ],
)
def test_write_to_read_only_array_is_recognized(write):
    array = np.zeros(3)
    array.setflags(write=False)
    with pytest.raises(ValueError, check=numpy_internals.is_read_only_error):
        write(array)


def test_other_value_error_is_not_read_only_error():
    assert not numpy_internals.is_read_only_error(ValueError("invalid action"))


def test_missing_name_raises_unsupported_version(monkeypatch):
    monkeypatch.delattr(np.random.mtrand, "_rand")
    with pytest.raises(UnsupportedVersionError, match=r"_rand.*Install numpy"):
        numpy_internals.get_global_random_state()
