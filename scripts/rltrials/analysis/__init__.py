"""From scores to estimates and verdicts. Needs no torch."""
