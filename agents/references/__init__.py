"""Exact references for policy gradients, function approximation and offline RL."""
