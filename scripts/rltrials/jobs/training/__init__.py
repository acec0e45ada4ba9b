"""A training job's side of a run: its context, its device, and when it must stop."""
