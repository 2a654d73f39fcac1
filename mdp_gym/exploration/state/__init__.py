"""Identify the state of an env, and restore the env to any state that it has visited."""
