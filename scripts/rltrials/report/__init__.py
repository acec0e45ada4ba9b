"""A study's results as text, tables and figures, in HTML, LaTeX, cards and the terminal."""
