"""A text task that an OpenEnv server holds, played over its WebSocket protocol."""
