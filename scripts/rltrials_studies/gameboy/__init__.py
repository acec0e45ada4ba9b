"""Game Boy games on PyBoy, each described by a YAML spec."""
