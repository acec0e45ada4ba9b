"""Following a study while it runs: status, alerts, trackers and the dashboard."""
