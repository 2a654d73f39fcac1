"""The distribution of a policy's return. `dispatch` selects among the methods."""
