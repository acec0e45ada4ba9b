"""What Snakemake's rules run: `train`, `evaluate`, `tune`, `replay` and `summaries`.

A costly job holds a lock, is recorded as an `attempt`, and is safe to start again.
`processes` says how a job gets its process.
"""
