"""What the jobs that take several runs have in common."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rltrials.errors import UserError
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.jobs.watching import discard_spoilt
from rltrials.storage.locks import exclusive
from rltrials.study.batches import batching
from rltrials.study.runs import Run
from rltrials.study.study import Study


@contextmanager
def held(study: Study, names: Sequence[str], job: str) -> Iterator[list[Run]]:
    """The runs of these names, which no other process works on meanwhile."""
    runs = [study.run(name) for name in dict.fromkeys(names)]
    with ExitStack() as stack:
        # In one order, or two jobs could wait for each other.
        for run in sorted(runs, key=lambda run: run.name):
            stack.enter_context(exclusive(run.paths, job))
            discard_spoilt(run.paths, job)  # It may have ended long before its batch was killed.
        yield runs


def batches_of(study: Study, runs: Sequence[Run]) -> list[list[Run]]:
    """A job may have been given runs that do not fit together, such as trials of two widths."""
    batches: dict[Hashable, list[Run]] = defaultdict(list)
    for run in runs:
        shared = len(runs) > 1 and batching(study, run.arm)
        batches[shared.key if shared else run.name].append(run)
    return list(batches.values())


def raise_failures(recorders: Sequence[AttemptRecorder]) -> None:
    """Once the rest of their batch has finished."""
    if failed := [it.complaint() for it in recorders if it.attempt.status == "failed"]:
        raise UserError("\nError: ".join(failed))
