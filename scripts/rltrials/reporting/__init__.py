"""A finished study in words: score tables, methods and the report page."""
