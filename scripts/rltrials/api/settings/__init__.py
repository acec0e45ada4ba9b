"""Typed settings, as people write them in YAML."""
