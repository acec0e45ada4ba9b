"""What the code studies share: functions, their bugs, a sandbox and a grader."""
