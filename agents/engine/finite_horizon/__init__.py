"""Finite-horizon values and return moments, by backward induction."""
