"""Inspect and restore objects that the caller owns."""
