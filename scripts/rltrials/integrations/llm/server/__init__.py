"""Models behind OpenAI-compatible servers: one that runs already, or one that a job starts."""
