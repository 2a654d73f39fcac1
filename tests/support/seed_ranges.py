"""Seeds for large parametrized tests, of which the default run includes only the first."""

import pytest


def make_seed_parameters(seed_count, fast_count):
    """Return the seeds `range(seed_count)`, marked slow from `fast_count` on."""
    return [
        pytest.param(seed, marks=pytest.mark.slow if seed >= fast_count else ())
        for seed in range(seed_count)
    ]
