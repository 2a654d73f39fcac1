"""The entries of a cache are read back as the calls that made them."""

from functools import lru_cache

import pytest

from mdp_gym.private_api.cpython_function_caches import list_cache_entries


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("maxsize", [None, 10])
def test_entries_equal_the_calls(maxsize, typed):
    function = lru_cache(maxsize, typed)(lambda *args, **kwargs: [args, kwargs])
    assert list_cache_entries(function) == []
    calls = [((), {}), ((1,), {}), (((1, 2),), {}), ((), {"a": 1}), ((1, 2.5), {"a": 3, "b": 4})]
    expected = [(args, kwargs, function(*args, **kwargs)) for args, kwargs in calls]
    assert list_cache_entries(function) == expected
