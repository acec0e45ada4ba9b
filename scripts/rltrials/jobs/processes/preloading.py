"""What a process imports once, before it forks one for each of many small jobs.

It never imports a user's code, so no job sees what another one did.
"""

import gc
import importlib
import os
from contextlib import suppress
from functools import cache
from typing import Any

from rltrials.jobs.processes.job import FUNCTIONS, Job
from rltrials.storage.paths import StudyPaths

PRELOADED = "RLTRIALS_PRELOADED"
"""The modules of a study's learners, as words. Without it, nothing is to be preloaded."""
# As Snakemake sets them for a job with one thread. A pool of threads would not survive a fork.
ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")
} | {"JE_ARROW_MALLOC_CONF": "background_thread:false"}  # pandas loads Arrow, which has one.
_STATISTICS = ("rltrials.analysis.summaries",)
# What a job imports only once it is under way.
_LATE_IMPORTS = {
    "evaluate": ("gymnasium.envs.classic_control",),
    "figure": (
        "rltrials.report.figures.render",
        *(f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")),
    ),
    **dict.fromkeys(("look", "stats", "report"), _STATISTICS),
}


def preload(job: Job) -> None:
    names = ["rltrials.jobs.processes.worker", FUNCTIONS[job.name].partition(":")[0]]
    names += _LATE_IMPORTS.get(job.name, ())
    # A library that has looked for GPUs cannot use one after a fork.
    if job.plays and not job.gpus and not job.target.startswith("baselines/"):
        names += os.environ[PRELOADED].split()
    _begin()
    gc.disable()  # Imports make little garbage, and a quarter of their time goes to looking.
    _import(*names)
    _read_study(job)
    gc.freeze()  # A collection in a child would otherwise copy every page.
    gc.enable()


@cache
def _begin() -> None:
    from rltrials.provenance.packages import before_preloading

    os.environ.update(ONE_THREAD)
    before_preloading()


@cache
def _import(*names: str) -> None:
    from rltrials.provenance.packages import after_preloading

    for name in names:
        with suppress(Exception):  # The job meets the same fault, and records it.
            importlib.import_module(name)
    _build_models()
    after_preloading()


def _build_models() -> None:
    """Pydantic would build each when a job first uses it, which costs more than a small job."""
    from rltrials.api.settings.base import Settings
    from rltrials.storage.records import Fields

    models: list[Any] = [Settings, Fields]
    for model in models:
        models += model.__subclasses__()
        with suppress(Exception):
            model.model_rebuild()  # It builds none twice.


def _read_study(job: Job) -> None:
    """The files that grow with a study, and that every job reads."""
    from rltrials.storage.aliases import AliasTable
    from rltrials.storage.plans import CodeRecord, FrozenPlan
    from rltrials.storage.records import read_ahead

    study = StudyPaths(job.paths.study)
    read_ahead(AliasTable, study.aliases)
    if (frozen := read_ahead(FrozenPlan, job.frozen_plan)) and frozen.code:
        read_ahead(CodeRecord, study.code_record(frozen.code.key))
