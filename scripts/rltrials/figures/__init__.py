"""The figures of a study. `standard` holds those that every study has.

Settings and the DAG import figures, so matplotlib and pandas are imported only to draw one.
"""
