"""What a workflow is about to do, or would do without a dry run."""

from collections import Counter

from rltrials.errors import listing
from rltrials.workflow.dag import StudyDag


def job_summary(dag: StudyDag) -> str:
    due, jobs = dag.snakemake.outputs_to_make("train"), dag.snakemake.jobs_to_do()
    runs = [run for run in dag.grid.runs.values() if run.arm.trained]
    to_train = [run for run in runs if run.paths.trained in due and not run.is_trained()]
    kept = sum(run.is_trained() for run in runs)
    by_arm = [f"{arm} {n:,}" for arm, n in Counter(run.arm.name for run in to_train).items()]
    lines = [
        f"Runs to train: {len(to_train):,}" + f" ({listing(by_arm, 8, ', ')})" * bool(by_arm),
        f"Runs kept: {kept:,}",
    ]
    if others := [f"{n:,} {rule}" for rule, n in jobs.items() if rule not in ("train", "all")]:
        lines.append(f"Other jobs: {', '.join(sorted(others, key=lambda o: o.split()[1]))}")
    if dag.study.looks.pending:
        lines.append("The next look decides which jobs follow these")
    return ".\n".join(lines) + "."
