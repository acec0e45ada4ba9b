"""`python -m rltrials.jobs FROZEN_PLAN JOB [TARGET [THREADS GPUS]]`, as rules call it."""

import os
import sys

from rltrials.jobs.processes.client import run_on_server

if __name__ == "__main__":
    if (status := run_on_server(sys.argv[1:])) is None:
        from rltrials.jobs.processes.job import Job
        from rltrials.jobs.processes.supervisor import supervise

        status = supervise(Job.parse(sys.argv[1:]), cpu_seconds=sum(os.times()[:2]))
    sys.exit(status)
