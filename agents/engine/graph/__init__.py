"""Graph algorithms, which depend on the edges of an MDP but not on its probabilities."""
