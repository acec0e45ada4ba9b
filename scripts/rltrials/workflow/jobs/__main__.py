"""`python -m rltrials.workflow.jobs FROZEN_PLAN JOB [TARGET [THREADS GPUS]]`, as rules call it."""

import os
import sys

from rltrials.workflow.processes.client import run_on_server

if __name__ == "__main__":
    if (status := run_on_server(sys.argv[1:])) is None:
        from rltrials.workflow.processes.job import Job
        from rltrials.workflow.processes.supervisor import supervise

        status = supervise(Job.parse(sys.argv[1:]), cpu_seconds=sum(os.times()[:2]))
    sys.exit(status)
