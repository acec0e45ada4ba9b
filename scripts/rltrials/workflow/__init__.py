"""A study as Snakemake sees it.

`dag` answers the rules, from the `graph` of jobs, and the `controller` acts around them.
"""
