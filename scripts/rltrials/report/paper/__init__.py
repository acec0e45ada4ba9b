"""A study's results as LaTeX."""
