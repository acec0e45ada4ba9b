"""What leaves a study for other programs: policies, and results as tables."""
