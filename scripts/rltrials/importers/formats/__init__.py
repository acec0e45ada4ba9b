"""One reader for each format. Each has a row in `importers.registry`."""
