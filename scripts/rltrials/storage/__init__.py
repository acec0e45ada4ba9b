"""What a study keeps on disk: every path, and every stored record."""
