"""End component analysis at discount 1, where improper policies affect the values."""
