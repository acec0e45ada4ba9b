"""Readers of other people's scores, one for each log format. `registry` picks the reader."""
