"""Check a model against real episodes, without snapshots, scripted draws or tracing."""
