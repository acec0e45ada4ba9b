"""The figures that every study has, and their files."""
