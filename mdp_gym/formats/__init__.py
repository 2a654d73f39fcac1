"""Readers and writers for tables and model files."""
