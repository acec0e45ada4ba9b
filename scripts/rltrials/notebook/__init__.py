"""`analyze`, `run` and `load`, and the results that all three return."""
