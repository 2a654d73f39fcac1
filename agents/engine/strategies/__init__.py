"""Solver strategies, and the dispatcher that selects one."""
