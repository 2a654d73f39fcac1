"""Tests of the wrappers for CPython's private names."""

import copyreg
import inspect
import random

import pytest

from mdp_gym.private_api import cpython_internals
from mdp_gym.private_api.version_checks import UnsupportedVersionError


def test_installed_interpreter_is_supported():
    cpython_internals.check_cpython_support()


def test_get_frame_adds_no_frame():
    assert cpython_internals.get_frame(0) is inspect.currentframe()


def test_global_random_backs_module_functions():
    assert cpython_internals.get_global_random() is random.random.__self__


def test_overridden_randbelow_receives_every_integer_draw():
    bounds = []

    class RecordingRandom(random.Random):
        def record_bound(self, bound):
            bounds.append(bound)
            return 0

    cpython_internals.override_randbelow(RecordingRandom, RecordingRandom.record_bound)
    rng = RecordingRandom(0)
    rng.randrange(7)
    rng.choice("abcde")
    rng.shuffle([1, 2, 3])
    rng.sample(range(4), 1)
    assert bounds == [7, 5, 3, 2, 4]


def test_slot_names_are_inherited_and_mangled():
    class Base:
        __slots__ = ("__hidden", "__weakref__")

    class Derived(Base):
        __slots__ = ("visible",)

    assert set(cpython_internals.get_slot_names(Derived)) == {"_Base__hidden", "visible"}


def test_only_builtin_types_are_immutable():
    assert cpython_internals.is_immutable_type(dict)
    assert not cpython_internals.is_immutable_type(type("Subclass", (dict,), {}))


@pytest.mark.parametrize(
    ("owner", "name", "function"),
    [
        (random, "_inst", cpython_internals.get_global_random),
        (random.Random, "_randbelow", cpython_internals.check_cpython_support),
        (copyreg, "_slotnames", lambda: cpython_internals.get_slot_names(int)),
    ],
)
def test_missing_name_raises_unsupported_version(monkeypatch, owner, name, function):
    monkeypatch.delattr(owner, name)
    with pytest.raises(UnsupportedVersionError, match=f"{name}.*Install CPython"):
        function()
