"""The numerical engine. It operates on indices and arrays, never on labels, envs or policies."""
