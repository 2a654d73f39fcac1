"""Approximate an env with continuous states by a finite model on a grid."""
