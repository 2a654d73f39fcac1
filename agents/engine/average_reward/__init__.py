"""The average-reward criterion: gain, bias and state frequencies, built on total-reward solves."""
