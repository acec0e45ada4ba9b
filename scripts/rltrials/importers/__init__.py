"""Read other people's logs and scores.

A `source.LogSource` says what to read, and `finding` lists its files with their formats. `reading`
gives a curve for each run, and `steps` turns a curve into the score of a step.
"""
