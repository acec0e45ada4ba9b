import copy
import csv
import gc
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import settings
from playwright.sync_api import sync_playwright

from rltrials.api.settings.base import merge
from rltrials.jobs import summaries
from rltrials.jobs.processes.job import Job
from rltrials.jobs.replay import replay
from rltrials.report.figures.catalog import study_figures
from rltrials.storage.paths import RunKey
from rltrials.study.grid import Grid
from rltrials.study.loading import load_grid
from rltrials.study.registration import binding_registration
from rltrials.study.spared import remove_placeholders
from rltrials.study.study import Study
from rltrials.workflow import graph

ROOT = Path(__file__).parents[1]

gc.set_threshold(100_000)  # With torch and transformers loaded, each collection is slow.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CARTPOLE = {
    "study": "tiny",
    "environment": {"kind": "gymnasium", "id": "CartPole-v1"},
    "learner": {"kind": "ppo", "n_envs": 1, "n_steps": 32, "batch_size": 32, "n_epochs": 1},
    "arms": {"slow": {}, "fast": {"learner": {"learning_rate": 0.01}}},
    "seeds": [1, 2],
    "budget": 128,
    "snapshots": 2,
    "evaluation": {"episodes": 3},
    "hypotheses": [{"id": "H1", "arm": "fast", "beats": "slow"}],
}


def pytest_collection_modifyitems(items):
    """A test that takes minutes must not begin last, while the other cores idle."""
    items.sort(key=lambda item: item.path.name not in ("test_slurm.py", "test_wheel.py"))


class Lab:
    """A folder in which a user writes a plan and runs it."""

    def __init__(self, folder):
        self.folder = folder
        self.plan_file = folder / "plan.yaml"
        self.results = folder / "results/tiny"
        self.prefix, self.python = [], sys.executable
        self._started = []
        folder.mkdir(exist_ok=True)
        self.write()

    def write(self, **replaced):
        self.plan = copy.deepcopy(CARTPOLE) | replaced
        self.edit()

    def write_one_run(self, **replaced):
        self.write(
            **{"arms": {"slow": {}}, "seeds": [1], "hypotheses": [], "baselines": []} | replaced
        )

    def write_dial(self, arms, **replaced):
        """A plan of runs that cost nothing, with these learner settings by arm."""
        shutil.copy(ROOT / "tests/workflow/dial.py", self.folder)
        plan = {
            "environment": {"kind": "gymnasium", "id": "dial:Dial", "max_episode_steps": 1},
            "learner": {"kind": "dial:Guess"},
            "arms": {name: {"learner": settings} for name, settings in arms.items()},
            "baselines": [],
            "budget": 2,
            "hypotheses": [],
        }
        self.write(**plan | replaced)

    def write_two_stages(self):
        """Three seeds of two arms are too few for the claim, and a fourth decides it."""
        claim = {"id": "H1", "arm": "a", "non_inferior_to": "b", "margin": 50}
        self.write_dial(
            {"a": {}, "b": {"mean": 1}}, seeds=[1, 2, 3, 4], stages=3, hypotheses=[claim]
        )

    def study(self, **config):
        grid = self.grid(**config)
        return Study(self.plan_file, grid, binding_registration(self.plan_file, grid))

    def edit(self, **overlay):
        self.plan = merge(self.plan, overlay)
        self.plan_file.write_text(yaml.safe_dump(self.plan, sort_keys=False))

    def grid(self, **config):
        config = {"results": self.folder / "results", **config}
        return load_grid([self.plan_file], config, ROOT / "config.yaml")[1]

    def run_paths(self, arm="slow", seed=1):
        (run,) = (run for run in self.grid().runs.values() if run.key == RunKey(arm, seed))
        return run.paths

    def run_folder(self, arm="slow", seed=1):
        return self.run_paths(arm, seed).folder

    def command(self, *arguments, overlays=()):
        """As ./run does it, but in this folder."""
        launcher = [*self.prefix, self.python, "-m", "rltrials.workflow"]
        files = ["--snakefile", ROOT / "Snakefile", "--configfile", "plan.yaml", *overlays]
        return [*launcher, *map(str, [*arguments, *files])]

    def run(self, *arguments, overlays=(), succeeds=True):
        return self.call(self.command(*arguments, overlays=overlays), succeeds)

    def scores(self, *arguments, **options):
        """Run as far as scores.csv, and return its text."""
        self.run("results/tiny/scores.csv", *arguments, **options)
        return (self.results / "scores.csv").read_text()

    def cli(self, *arguments, succeeds=True):
        return self.call([Path(sys.executable).with_name("rltrials"), *arguments], succeeds)

    def call(self, command, succeeds=True):
        done = subprocess.run(command, **self._options(), stdout=subprocess.PIPE, timeout=900)
        assert (done.returncode == 0) == succeeds, done.stdout
        # The end of a failed job's log is quoted behind a bar, and may hold one.
        assert "Traceback" not in done.stdout.replace("| Traceback", ""), done.stdout
        return done.stdout

    def start(self, *arguments):
        with (self.folder / "started.log").open("a") as log:
            process = subprocess.Popen(
                self.command(*arguments),
                **self._options(),
                stdout=log,
                start_new_session=True,
                # As on a terminal. A pytest in the background would pass on that it ignores Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self._started.append(process)
        return process

    def wait_for(self, condition):
        deadline = time.monotonic() + 600
        while not (result := condition()):
            going = self._started[-1].poll() is None and time.monotonic() < deadline
            assert going or condition(), (self.folder / "started.log").read_text()
            time.sleep(0.02)
        return result

    def wait_for_checkpoints(self, count=1, **run):
        folder = self.run_folder(**run) / "checkpoints"
        self.wait_for(lambda: len(list(folder.glob("*.ckpt"))) >= count)

    def kill(self):
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._started.clear()

    def table(self, name):
        with (self.results / name).open() as file:
            return list(csv.DictReader(file))

    def json(self, name):
        return json.loads((self.results / name).read_text())

    def ledger(self, job="train"):
        return [row for row in self.table("ledger.csv") if row["job"] == job]

    def ages(self):
        files = (path for path in self.results.rglob("*") if path.is_file())
        return {str(path.relative_to(self.results)): path.stat().st_mtime_ns for path in files}

    def _options(self):
        return {"cwd": self.folder, "stderr": subprocess.STDOUT, "text": True}


@pytest.fixture(scope="session")
def new_lab(tmp_path_factory):
    return lambda name="lab": Lab(tmp_path_factory.mktemp("labs") / name)


@pytest.fixture
def lab(new_lab):
    lab = new_lab()
    yield lab
    lab.kill()


@pytest.fixture(scope="session")
def play_out():
    """Prepares, tunes, trains and evaluates a study in this process, without Snakemake."""

    def run(study):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        done = set()

        def make(node):
            nonlocal study
            if node not in done:
                done.add(node)
                for need in graph.needs(study, node.job, node.target):
                    make(need)
                job = Job(study.frozen_file, node.job, node.target)
                job.function(study, *job.arguments)
                if node.job == "winner":  # The next job would read the plan anew.
                    study = replace(study, grid=Grid(study.plan, study.grid.plan_folder))

        for number in itertools.count(len(study.looks.taken()) + 1):
            for evaluation in graph.evaluations(study, study.looks.runs()):
                make(evaluation)
            remove_placeholders(study.grid)
            if not study.looks.pending:
                break
            make(graph.look(study, number))
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return study

    return run


@pytest.fixture(scope="session")
def finish(play_out):
    """Runs a lab's jobs in this process, as far as stats.json, and returns the study."""

    def run(lab, **config):
        grid = lab.grid(**config)
        study = Study(lab.plan_file, grid, binding_registration(lab.plan_file, grid))
        study.freeze()
        study = play_out(study)
        summaries.scores(study)
        summaries.stats(study)
        return study

    return run


@pytest.fixture(scope="session")
def write_up():
    """Runs every job that follows a study's statistics, in this process."""

    def run(study):
        for run in study.grid.replayed():
            replay(study, run.name, 1, 0)
        for name in study_figures(study.grid):
            summaries.figure(study, name)
        for job in (summaries.ledger, summaries.report, summaries.paper, summaries.cards):
            job(study)

    return run


@pytest.fixture(scope="session")
def chromium(needs):
    """Starts a browser that can reach only this machine."""

    @contextmanager
    def launched():
        needs(path := shutil.which("chromium"), "Chromium")
        arguments = [
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *("--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        with (
            sync_playwright() as playwright,
            closing(playwright.chromium.launch(executable_path=path, args=arguments)) as browser,
        ):
            yield browser

    return launched


@pytest.fixture(scope="session")
def needs():
    """Skip a test for want of something on a user's machine, but never in CI."""

    def require(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {what}.")

    return require
