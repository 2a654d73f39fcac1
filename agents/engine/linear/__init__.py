"""Solvers for the linear system of a single policy."""
