"""A user's own code: finding it, hashing it, and reporting its errors."""
