"""The algorithms that train agents."""
