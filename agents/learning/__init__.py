"""Baseline learners, training loops, and exact regret measurement."""
