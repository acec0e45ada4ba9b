"""DebugZero: one model plants bugs in functions, and mends them."""
