"""Readers of other people's scores, one for each format."""
