"""Every path within a study's folder. docs/reference/files.md says what each one holds."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

FIGURE_FORMATS = ("pdf", "svg", "png")
PREPARED = "prepared.json"
"""In an input's folder, once that is complete."""
TREES = ".trees"
"""Beside the folders of studies, since it links to large data and secrets."""
PROBES = "probes/"
DUPLICATES = "duplicates/"
"""In the ledger, before the name of a run whose attempts on another machine do not count."""
RESULTS_FOLDERS = Path(".snakemake/rltrials-results.json")
"""In the working folder, since it must be found whatever a plan's `results` says."""


class RunKey(NamedTuple):
    """Which run of a study this is."""

    arm: str
    seed: int | None
    """None for a constant baseline."""
    task: str | None = None
    """None where one run plays all tasks."""

    def __str__(self) -> str:
        seed = "" if self.seed is None else f" seed {self.seed}"
        return self.arm + seed + (f" on {self.task}" if self.task else "")

    @property
    def stem(self) -> str:
        """What tells it from its arm's other runs in a path: `SEED`, or `TASK+SEED`."""
        seed = "constant" if self.seed is None else str(self.seed)
        return f"{folder_name(self.task)}+{seed}" if self.task else seed

    def owned_by(self, owner: "RunKey | None") -> "RunKey":
        """Under the names that its arm and its task have now."""
        if owner is None:
            return self
        # An owner that was told from a folder's name has lost some characters of its task.
        is_same = owner.task in (None, folder_name(self.task or ""))
        return RunKey(owner.arm, self.seed, self.task if is_same else owner.task)

    def folder(self, group: str, digest: str) -> str:
        """The name of a new run. `group` is `runs`, `baselines` or `trials`."""
        return f"{group}/{self.arm}/{self.stem}-{digest}"


def _inside(name: str) -> cached_property[Path]:
    """Made on first use, since a summary needs one or two of each of thousands of runs."""
    return cached_property(lambda paths: paths.folder / name)


class RunPaths:
    """The files of one run, baseline or trial. Its `name` is its folder within the study's."""

    trained, curve = _inside("trained.json"), _inside("curve.jsonl")
    trial, tuned = _inside("trial.json"), _inside("tuned.json")
    live_state, screen = _inside("live.json"), _inside("screen.png")
    checkpoints, failure = _inside("checkpoints"), _inside("failure.json")
    work, snapshots = _inside("work"), _inside("snapshots")
    continued, not_kept = _inside("continued.json"), _inside("no-checkpoint.json")

    def __init__(self, study: Path, name: str = "") -> None:
        self.study, self.name, self.folder = study, name, study / name

    @classmethod
    def at(cls, folder: Path) -> Self:
        parts = folder.resolve().parts
        return cls(Path(*parts[:-3]), "/".join(parts[-3:]))

    @property
    def key(self) -> RunKey | None:
        """As far as the folder's name tells. Its task is a `folder_name`."""
        match = re.fullmatch(r"(?:(.+)\+)?(?:([0-9]+)|constant)-\w+", self.folder.name)
        if not match:
            return None
        return RunKey(self.folder.parent.name, int(match[2]) if match[2] else None, match[1])

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"{step}.ckpt"

    def snapshot(self, step: int) -> Path:
        return self.snapshots / str(step)

    def evaluation(self, key: str) -> Path:
        return self.folder / f"evaluation-{key}.json"

    def completions(self, policy: str, writer: int | str) -> Path:
        """What one attempt had a policy write."""
        return self.folder / "completions" / f"{policy}-{writer}.jsonl"

    def answers(self, key: str, step: int | str) -> Path:
        return self.folder / f"answers-{key}" / f"{step}.jsonl.gz"

    def evaluation_failure(self, key: str) -> Path:
        return self.folder / f"failure-{key}.json"

    def copies(self, key: str) -> Path:
        return self.folder / f"copies-{key}.json"

    def replay(self, key: str) -> Path:
        return self.folder / f"replay-{key}.json"

    def checkpoint_evaluation(self, step: int, key: str) -> Path:
        return self.folder / "looks" / f"{step}-{key}.json"

    @property
    def attempts(self) -> Path:
        return self.study / "attempts" / self.name

    def attempt(self, job: str, number: int | str) -> Path:
        """The ledger's copy of an attempt's record, which outlives a deleted run folder."""
        return self.attempts / f"{job}-{number}.json"

    def disk_was_full(self, job: str, number: int) -> Path:
        """An empty file, for an attempt whose record had no room to say how it ended."""
        return self.attempt(job, number).with_suffix(".disk-full")

    def own_attempt(self, job: str, number: int | str) -> Path:
        """The copy within the run's folder. The attempt's log lies beside it."""
        return self.folder / "attempts" / f"{job}-{number}.json"

    def attempt_count(self, job: str) -> int:
        return len(glob(self.attempt(job, "*")))

    def lock(self, job: str) -> Path:
        return self.study / "attempts" / self.name / f"{job}.lock"


def training_answers(work: Path, step: int) -> Path:
    return work / "answers" / f"{step}.json"


class SummaryPaths:
    """What is derived from the evaluations of one protocol."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scores, self.episodes = folder / "scores.csv", folder / "episodes.csv"
        self.stats, self.report = folder / "stats.json", folder / "report.html"
        self.ledger_csv, self.ledger_md = folder / "ledger.csv", folder / "ledger.md"
        self.ledgers = (self.ledger_csv, self.ledger_md)
        self.figures, self.clips = folder / "figures", folder / "clips"
        self.presentation = folder / "presentation.json"
        self.paper, self.cards = folder / "paper", folder / "cards"
        self.superseded, self.set_aside = folder / "superseded.json", folder / "set-aside"

    def protocol(self, key: str) -> Path:
        return self.folder / f"protocol-{key}.json"

    def protocols(self) -> list[Path]:
        return sorted(glob(self.protocol("[0-9a-f]" * 12)))

    def figure(self, name: str, suffix: str) -> Path:
        return self.figures / f"{name}.{suffix}"

    def figure_files(self, names: Iterable[str]) -> list[Path]:
        return [self.figure(name, suffix) for name in names for suffix in FIGURE_FORMATS]

    def clip(self, arm: str) -> Path:
        return self.clips / f"{arm}.gif"

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"


class StudyPaths:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.inputs, self.frozen_plans = folder / "inputs", folder / ".plans"
        self.registration, self.alerts = folder / "registration.json", folder / "alerts.jsonl"
        self.controller_lock, self.manifest_lock = folder / ".controller", folder / ".manifest"
        self.other_results = folder / "other-results.json"
        self.format = folder / "rltrials-format.json"
        self.aliases, self.aliases_lock = folder / "aliases.json", folder / ".aliases"

    def names_in(self, folder: str) -> set[str]:
        """One look at an arm's folder spares a look at each run that has not begun."""
        path = self.folder / folder
        return set(os.listdir(path)) if path.is_dir() else set()  # noqa: PTH208

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def run(self, name: str) -> RunPaths:
        return RunPaths(self.folder, name)

    def trial(self, arm: str, index: int, task: str | None, digest: str) -> RunPaths:
        return self.run(RunKey(arm, index, task).folder("trials", digest))

    def best_trial(self, arm: str, search: str) -> Path:
        return self.folder / "trials" / arm / f"best-of-{search}.json"

    def look(self, key: str, number: int | str) -> Path:
        """The decision after one stage of the design that `key` names."""
        return self.folder / "stages" / key / f"look-{number}.json"

    def preparation(self, key: str) -> RunPaths:
        """Where the attempts to build an input are recorded."""
        return self.run(f"prepare/{key}")

    def summary_job(self, name: str) -> RunPaths:
        """Where the attempts at a summary are recorded, once one has failed."""
        return self.run(f"summaries/{name}")

    def cost_estimate(self, run: str) -> RunPaths:
        """Where the probes of an arm are recorded. It is named by one of that arm's runs."""
        return self.run(PROBES + run)

    def summaries(self, exploratory: bool = False) -> SummaryPaths:
        return SummaryPaths(self.folder / "exploratory" if exploratory else self.folder)

    def frozen_plan(self, digest: str) -> Path:
        return self.frozen_plans / f"{digest}.json"

    def batches(self, digest: str) -> Path:
        """Where the cluster jobs of a frozen plan find the other runs that they are to take."""
        return self.frozen_plans / f"{digest}-batches"

    def code(self, key: str) -> Path:
        return self.folder / "code" / key

    def code_record(self, key: str) -> Path:
        return self.folder / "code" / f"{key}.json"

    def tree(self, key: str) -> Path:
        return self.folder.absolute().parent / TREES / f"{self.folder.name}-{key}"

    def tracker(self, name: str) -> Path:
        return self.folder / name

    def tensorboard_files(self, run: str, key: RunKey) -> tuple[Path, Path]:
        """A run's event file, and the cursor of what it holds. TensorBoard shows their folder."""
        folder = self.tracker("tensorboard") / key.arm / f"{key.stem}-{run.rpartition('-')[2]}"
        return folder / "events.out.tfevents.rltrials", folder / "sent.json"

    def wandb_cursor(self, run: RunPaths, destination: str) -> Path:
        return self.tracker("wandb") / "sent" / destination / f"{run.name}.json"

    def sink(self, kind: str, name: str, suffix: str) -> Path:
        """The `lock`, the `log` or the `json` cursor of a tracker or a channel."""
        folder = self.folder / ("logs/followers" if suffix == "log" else ".followers")
        return folder / f"{kind}-{name}.{suffix}"

    def run_folders(self) -> list[RunPaths]:
        """Of runs, baselines and trials, under any plan."""
        groups = ("runs", "baselines", "trials")
        folders = (folder for group in groups for folder in self.folder.glob(f"{group}/*/*/"))
        return [self.run(self.relative(folder)) for folder in sorted(folders)]

    def attempt_files(self) -> Iterator[Path]:
        return (self.folder / "attempts").rglob("[!.]*.json")

    def own_attempt_files(self) -> Iterator[Path]:
        """The copies within the folders of runs."""
        return self.folder.glob("*/*/*/attempts/[!.]*.json")

    def job_outputs(self) -> Iterator[Path]:
        """The records of inputs, runs, searches and looks, under any plan."""
        runs = [f"{group}/*/*/*.json*" for group in ("runs", "baselines", "trials")]
        for pattern in (f"inputs/*/{PREPARED}", *runs, "trials/*/*.json", "stages/*/*.json"):
            yield from self.folder.glob(pattern)

    def has_begun(self) -> bool:
        """Whether a study has ever been started here. Copies often leave out dot files."""
        return self.frozen_plans.is_dir() or any(self.folder.glob("attempts/*/*/**/*-1.json"))

    def has_results(self) -> bool:
        """A curve begins with a line for its format. A script that has `exited` has a log."""
        curves = (
            file.read_bytes().count(b"\n") > 1 for file in self.folder.glob("*/*/*/curve.jsonl")
        )
        patterns = ("*/*/*/evaluation-*.json", "*/*/*/work/exited", "*/*/*/completions/*")
        return any(curves) or any(any(self.folder.glob(pattern)) for pattern in patterns)

    def stored_runs(self) -> Iterator[tuple[RunKey, RunPaths]]:
        """The training runs that have begun here, under any plan."""
        for run in self.run_folders():
            if run.name.startswith("runs/") and (key := run.key) and run.curve.exists():
                yield key, run


def folder_name(task: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", task)


def registration_file(plan_file: Path, study: str) -> Path:
    return plan_file.parent / f"{study}.registration.json"


def glob(pattern: Path) -> list[Path]:
    """The files that match a path with `*` in its name, as `paths.clip("*")` has."""
    # A Mac leaves a `._` file beside each one that it puts in an archive or on a USB drive.
    return [path for path in pattern.parent.glob(pattern.name) if not path.name.startswith("._")]
