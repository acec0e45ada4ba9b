"""The tasks that agents play. An environment knows no learner."""
