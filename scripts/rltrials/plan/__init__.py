"""The schema of a plan. It reads no results."""
