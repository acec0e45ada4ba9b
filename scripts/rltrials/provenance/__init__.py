"""What a result belongs to: a run's identity, the registration, and kept edits."""
