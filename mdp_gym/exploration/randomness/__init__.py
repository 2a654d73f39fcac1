"""Enumerate the outcomes of the random draws in one call of an env, with their probabilities."""
