"""One record for each time that a costly job starts, however it ends."""

from pydantic import Field

from rltrials.storage.locks import is_held
from rltrials.storage.paths import RunPaths, StudyPaths
from rltrials.storage.records import Record


class Attempt(Record):
    run: str
    job: str
    attempt: int
    """Its count for this run and job."""
    arm: str | None
    seed: int | None
    task: str | None = None
    status: str = "running"
    started: float
    started_utc: str
    steps: int = 0
    evaluation_steps: int = 0
    first_step: int | None = None
    """Where training resumed."""
    steps_per_second: float | None = None
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    gpu_seconds: float = 0.0
    peak_memory_mb: int = 0
    hardware: str
    device: str | None = None
    host: str
    slurm_job: str | None
    gpus: int
    visible_gpus: str | None
    commit: str | None
    dirty: bool | None
    packages: dict[str, str]
    inputs: dict[str, str] = Field(default_factory=dict)
    """The hashes and revisions of what a `prepare` job made."""
    evaluation: str | None = None
    """The hash of the settings that an `evaluate` job played."""
    log: str
    """Within the study's folder."""
    warnings: list[str] = Field(default_factory=list)
    error: str | None = None


def read_attempts(study: StudyPaths) -> list[Attempt]:
    """Every attempt of a study, oldest first. One that died without a word is `killed`."""
    attempts = []
    for path in study.attempt_files():
        attempt = Attempt.read(path)
        if attempt.status == "running" and not _is_alive(study.run(attempt.run), attempt):
            attempt = Attempt.read(path)  # It may have ended well just now.
            if attempt.status == "running":
                attempt.status = "killed"
        attempts.append(attempt)
    return sorted(attempts, key=lambda attempt: (attempt.started, attempt.run))


def _is_alive(run: RunPaths, attempt: Attempt) -> bool:
    superseded = run.attempt(attempt.job, attempt.attempt + 1).exists()
    return not superseded and is_held(run.lock(attempt.job))
