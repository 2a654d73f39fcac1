"""Extract the exact model of an env by running its own `reset` and `step`."""
