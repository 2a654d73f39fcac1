"""The built-in problems. Each module defines one model, its env and its Gymnasium id."""
