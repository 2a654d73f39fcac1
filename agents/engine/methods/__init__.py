"""Algorithms that compute values and a policy. `certify` verifies their results independently."""
