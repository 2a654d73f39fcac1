"""Policy representations, conversions between them, and the Markov chains that they induce."""
