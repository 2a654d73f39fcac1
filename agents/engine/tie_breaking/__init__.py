"""Secondary objectives that select among choices with equal Q values."""
