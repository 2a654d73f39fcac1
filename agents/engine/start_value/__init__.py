"""The value of one policy from the start distribution, computed on the states near the start."""
