"""Alerts. `detector` finds them in a study's files, `log` keeps them, `channels` sends them."""
