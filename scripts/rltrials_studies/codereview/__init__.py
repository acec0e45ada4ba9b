"""Code review in three phases: comment, fix and verdict."""
