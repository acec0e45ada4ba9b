"""The Snakemake side: the DAG, the controller, and the jobs that rules call."""
