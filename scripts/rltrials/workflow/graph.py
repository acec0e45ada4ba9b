"""Which jobs each job waits for, from a study's inputs to its evaluations and looks."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rltrials.storage.paths import PREPARED
from rltrials.study.runs import Run
from rltrials.study.search import Search
from rltrials.study.study import Study


class Node(NamedTuple):
    """A job and its target, as its command line has them, and the file that it makes."""

    job: str
    target: str
    output: Path


def needs(study: Study, job: str, target: str) -> list[Node]:
    """For a look, the looks before it must have been taken."""
    if job == "prepare":
        return []
    if job == "winner":
        search = study.search(target)
        return _trials(study, search, range(search.tuning.trials))
    if job == "look":
        number = int(target)
        before = [look(study, number - 1)] if number > 1 else []
        return before + evaluations(study, study.looks.runs(number))
    run = study.run(target)
    return _prepared(study, run) + _earlier_work(study, job, run)


def evaluations(study: Study, runs: Iterable[Run]) -> list[Node]:
    return [Node("evaluate", run.name, study.grid.evaluation_file(run)) for run in runs]


def look(study: Study, number: int) -> Node:
    return Node("look", str(number), study.looks.file(number))


def _earlier_work(study: Study, job: str, run: Run) -> list[Node]:
    if job == "replay":
        return evaluations(study, [run])
    if job == "evaluate":
        return [_training(run)] if run.arm.trained else []
    search = study.grid.searches.get(run.arm.name)
    if search and job == "trial":  # Trials run in rounds, and each waits for the one before.
        earlier = search.known_to(search.number(run.seed))
        return _trials(study, search, earlier[-search.tuning.parallel :])
    winner = [Node("winner", search.name, search.winner_file)] if search else []
    return winner + ([_training(run.source)] if run.source else [])


def _prepared(study: Study, run: Run) -> list[Node]:
    folders = (study.site().folder(recipe) for recipe in run.arm.recipes())
    return [Node("prepare", folder.name, folder / PREPARED) for folder in folders]


def _training(run: Run) -> Node:
    return Node("train", run.name, run.paths.trained)


def _trials(study: Study, search: Search, numbers: range) -> list[Node]:
    return [Node("trial", study.paths.relative(it.parent), it) for it in search.files(numbers)]
