"""Gymnasium envs that sample a `Model`, and utilities that inspect arbitrary envs."""
