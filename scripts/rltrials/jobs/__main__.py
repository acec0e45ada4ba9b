"""`python -m rltrials.jobs FROZEN_PLAN JOB [TARGET [THREADS GPUS [OTHER]...]]`, as rules call it.

Other targets share the first's process, and those after the word `then` get a fresh one.
"""

import os
import sys

from rltrials.jobs.processes.client import run_on_server

if __name__ == "__main__":
    if (status := run_on_server(sys.argv[1:])) is None:
        from rltrials.jobs.processes.job import THEN, Job
        from rltrials.jobs.processes.preloading import PRELOADED, preload
        from rltrials.jobs.processes.supervisor import supervise

        job = Job.parse(sys.argv[1:])
        if THEN in job.others and job.threads == 1 and PRELOADED in os.environ:
            preload(job)
        status = supervise(job, cpu_seconds=sum(os.times()[:2]))
    sys.exit(status)
