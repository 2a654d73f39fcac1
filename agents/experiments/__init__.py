"""Compare learners on several problems, with resumable runs and aggregate statistics."""
