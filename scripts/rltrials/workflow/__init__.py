"""The controller's side: what the Snakefile asks, and what the terminal shows."""
