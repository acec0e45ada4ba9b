"""What a study is: the plan, its grid of runs and its registration."""
