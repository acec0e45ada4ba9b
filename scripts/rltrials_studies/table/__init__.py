"""A table of mean rewards: what a text task yields to memory alone, with no model."""
