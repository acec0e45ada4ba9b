"""How a job gets its process: from the fork server if it can, and always under a supervisor."""
