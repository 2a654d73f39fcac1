"""Exact planning and policy evaluation, and the result types that they return."""
