"""The entry points that the rules call."""
