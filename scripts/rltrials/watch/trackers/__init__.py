"""Trackers. `sync` reads a study's files, and a module for each tracker writes them its way."""
