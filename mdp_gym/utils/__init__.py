"""Small utilities that do not depend on the model."""
