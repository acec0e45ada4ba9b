"""The CPU time of `rltrials verify` on a study of 1,000 runs, whose files are made up."""

import json
import os
import random
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import fmean

from rltrials.jobs import summaries
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.storage.files import file_sha256
from rltrials.storage.runs import EpisodeResult, EvaluationRecord, TaskResult
from rltrials.study.loading import load_grid
from rltrials.study.registration import bind_results, register
from rltrials.study.runs import Run
from rltrials.study.study import Study

LIMIT_SECONDS = 30
SNAPSHOT_BYTES = 50_000
PLAN = {
    "study": "large",
    "environment": {"kind": "gymnasium", "id": "CartPole-v1"},
    "learner": {"kind": "ppo"},
    "suite": {
        f"task{n}": {"environment": {"max_episode_steps": 100 + n}, "low": 0, "high": 100}
        for n in range(20)
    },
    "arms": {f"arm{n}": {"learner": {"gamma": 0.9 + n / 100}} for n in range(5)},
    "baselines": [],
    "seeds": list(range(10)),
    "budget": 1_000_000,
}


def make_up(study: Study, run: Run, generator: random.Random) -> None:
    grid, entries, files = study.grid, [], {}
    for step in run.arm.snapshots:
        (policy := run.paths.snapshot(step) / "policy").parent.mkdir(parents=True)
        policy.write_bytes(generator.randbytes(SNAPSHOT_BYTES))
        files[policy.relative_to(run.paths.folder).as_posix()] = file_sha256(policy)
        returns = [generator.gauss(50, 10) for _ in range(20)]
        entries.append(
            TaskResult(
                step=step,
                task=run.arm.task or "",
                distinct_episodes=len(returns),
                scores={"return": fmean(returns), "length": 100},
                episodes=[
                    EpisodeResult(seed=seed, metrics={"return": value, "length": 100})
                    for seed, value in enumerate(returns)
                ],
            )
        )
    EvaluationRecord(
        arm=run.arm.name,
        seed=run.seed,
        run=run.name,
        key=grid.evaluation_key,
        files=files,
        settings=study.plan.evaluation.model_dump(),
        evaluations=entries,
    ).write(grid.evaluation_file(run))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        (file := Path("plan.yaml")).write_text(json.dumps(PLAN))
        grid = load_grid([file], {}, file)[1]
        study, generator = Study(file, grid, register(file, grid)), random.Random(0)
        bind_results(grid, study.registration)
        attempt = AttemptRecorder(grid.paths.run("none"), "train").attempt
        for run in grid.runs.values():
            make_up(study, run, generator)
            for job in ("train", "evaluate"):
                facts = {"run": run.name, "job": job, "status": "done", **run.key._asdict()}
                attempt.model_copy(update=facts).write(run.paths.attempt(job, 1))
        summaries.scores(study)
        summaries.stats(study)
        before = sum(os.times()[2:4])
        command = [Path(sys.executable).with_name("rltrials"), "verify", grid.paths.folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = sum(os.times()[2:4]) - before
    print(f"| Runs | CPU seconds |\n|---|---|\n| {len(grid.runs):,} | {seconds:.1f} |")
    print(json.dumps({"ratios": {"limit / seconds": round(LIMIT_SECONDS / seconds, 2)}}))


if __name__ == "__main__":
    main()
