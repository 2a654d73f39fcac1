"""Tests of the error for a missing private API."""

import math
import pickle

import pytest

from mdp_gym.private_api.version_checks import Dependency, UnsupportedVersionError

LIBRARY = Dependency(installed="library 9.0", supported="library 1.2")


def test_existing_attribute_is_returned():
    assert LIBRARY.get_attribute(math, "pi") == math.pi


@pytest.mark.parametrize(("owner", "owner_name"), [(math, "math"), (int, "int"), (1.5, "float")])
def test_error_names_attribute_and_both_versions(owner, owner_name):
    expected = rf"library 9\.0: {owner_name} has no attribute '_absent'\. Install library 1\.2"
    with pytest.raises(UnsupportedVersionError, match=expected):
        LIBRARY.get_attribute(owner, "_absent")


def test_error_can_be_sent_between_processes():
    error = LIBRARY.make_error("reason")
    assert pickle.loads(pickle.dumps(error)).args == error.args
