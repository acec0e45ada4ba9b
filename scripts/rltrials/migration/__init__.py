"""All that rltrials knows of earlier releases. The rest of it reads one format.

`folder` brings a study's folder up to date, by the steps in `runs` and `summaries`. The other
modules answer what only a plan can settle, or serve the files that cannot be rewritten.
"""
