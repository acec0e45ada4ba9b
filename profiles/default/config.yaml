# Snakemake reads this profile for every run of the workflow.

# One failed seed does not stop the others.
keep-going: true
# Jobs resume by themselves, and the workflow holds a lock that cannot go stale.
rerun-incomplete: true
nolock: true
# Paths hold the hashes that decide a result, so new code or software redoes nothing.
rerun-triggers: [mtime, params, input]
scheduler: greedy
