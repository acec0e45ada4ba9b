"""A reader for each format. Each has a row in `finding.FORMATS`."""
