"""Episode sampling and Monte Carlo estimation."""
