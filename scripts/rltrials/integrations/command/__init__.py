"""A script in any language as a learner, run unchanged for each arm, task and seed."""
