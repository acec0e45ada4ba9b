"""The one episode loop, for baselines and trained policies alike."""
