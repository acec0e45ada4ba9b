"""`python -m rltrials.workflow.jobs FROZEN_PLAN JOB [TARGET [THREADS GPUS]]`, as rules call it."""

import pkgutil
import sys
from pathlib import Path

from rltrials.errors import Stopped, UserError, exit_on_user_error
from rltrials.plan.study import Study
from rltrials.plugins.files_read import watch_files
from rltrials.storage.instruction_sets import hold_process
from rltrials.training.stopping import requeue

# Named by path, so that a job imports only what it needs.
JOBS = {
    "prepare": "rltrials.workflow.jobs.compute:prepare",
    "trial": "rltrials.workflow.jobs.tuning:trial",
    "winner": "rltrials.workflow.jobs.tuning:winner",
    "train": "rltrials.workflow.jobs.compute:train",
    "evaluate": "rltrials.workflow.jobs.compute:evaluate",
    "replay": "rltrials.workflow.jobs.replay:replay",
    "look": "rltrials.workflow.jobs.look:look",
    "scores": "rltrials.workflow.jobs.summaries:scores",
    "stats": "rltrials.workflow.jobs.summaries:stats",
    "figure": "rltrials.workflow.jobs.summaries:figure",
    "ledger": "rltrials.workflow.jobs.summaries:ledger",
    "report": "rltrials.workflow.jobs.summaries:report",
    "paper": "rltrials.workflow.jobs.summaries:paper",
    "cards": "rltrials.workflow.jobs.summaries:cards",
}
PLAYING = ("trial", "train", "evaluate", "replay")


def main(frozen_plan: str, job: str, *arguments: str) -> None:
    try:
        with exit_on_user_error():
            if not Path(frozen_plan).exists():
                raise UserError(
                    f"{frozen_plan} is missing, so this study was never started. A dry run starts "
                    "none. A Snakefile with an `onstart` of its own must call that of the "
                    "rltrials module in it: see docs/own-study.md."
                )
            watch_files()  # A user's module may read its data as it is imported.
            study = Study.thaw(Path(frozen_plan))
            if job in PLAYING:
                hold_process(study.plan.instruction_set)
            pkgutil.resolve_name(JOBS[job])(study, *arguments[:1], *map(int, arguments[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except Stopped as stop:
        if stop.status == "requeued" and not requeue():
            sys.exit("SLURM refused to requeue this job, so its next allocation costs a retry.")
        sys.exit(130)


if __name__ == "__main__":
    main(*sys.argv[1:])
