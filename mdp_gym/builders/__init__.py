"""Builders that construct a `Model` from Python objects."""
