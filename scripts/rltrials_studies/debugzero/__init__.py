"""DebugZero: one model plants bugs in functions, and fixes them."""
