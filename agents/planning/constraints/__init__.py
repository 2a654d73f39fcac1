"""Optimization under limits on measures, by column generation. Start at `optimum.py`."""
