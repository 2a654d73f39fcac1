"""Fixtures for the plot tests."""

import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def close_figures():
    """Close every figure that a test created."""
    yield
    pyplot.close("all")
