"""Criteria other than the expected return: constraints, return distributions and entropy."""
