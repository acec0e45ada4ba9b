"""Read other people's logs and scores.

A `source.LogSource` says what to read. `finding.list_files` lists its files, `reading.read_logs`
gives a curve for each run, `run_log.RunLog` follows one run while it trains, `steps` says what a
curve shows of a step, and `final` turns it into a score.
"""
