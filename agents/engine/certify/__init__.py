"""Error bounds, and methods that tighten them. The proof is in docs/guarantees.md."""
