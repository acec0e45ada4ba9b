"""From a plan to its arms and runs, with the checks that come before any job."""
