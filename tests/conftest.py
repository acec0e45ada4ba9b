import copy
import csv
import functools
import gc
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from rltrials.analysis.design import Design
from rltrials.api.settings.base import merge
from rltrials.api.user_code import forget_modules
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.jobs.processes.job import Job
from rltrials.jobs.replay import replay
from rltrials.report.figures.catalog import study_figures
from rltrials.report.text.methods import methods as paper_methods
from rltrials.storage.paths import RunKey
from rltrials.study.grid import Grid
from rltrials.study.loading import load_grid
from rltrials.study.registration import binding_registration
from rltrials.study.spared import remove_placeholders
from rltrials.study.study import Study
from rltrials.workflow import graph
from rltrials.workflow.preflight import check_components

ROOT = Path(__file__).parents[1]

gc.set_threshold(100_000)  # With torch and transformers loaded, each collection is slow.
with suppress(ImportError):  # `pytest -m accelerator` needs no extras.
    from hypothesis import settings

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


def pytest_ignore_collect(collection_path, config):
    """The accelerator's tests share their process with no others, and import none of theirs."""
    theirs = ROOT / "tests/accelerator"
    alone = config.option.markexpr == "accelerator"
    if not theirs.parent.is_relative_to(collection_path):
        return collection_path.is_relative_to(theirs) != alone or None


def pytest_collection_modifyitems(items):
    """A test that takes minutes must not begin last, while the other cores idle."""
    first = ("test_accelerator.py", "test_qsub.py", "test_slurm.py", "test_wheel.py")
    items.sort(key=lambda item: item.path.name not in first)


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

    def write_walkers(self, arms, **replaced):
        """The same with a learner that trains batches."""
        shutil.copy(ROOT / "tests/workflow/walkers.py", self.folder)
        self.write_dial(arms, **{"learner": {"kind": "walkers:Walker"}, "budget": 6} | replaced)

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


@pytest.fixture(autouse=True)
def own_variables():
    """A workflow or a job that runs in this process sets some."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def new_lab(tmp_path_factory):
    return lambda name="lab": Lab(tmp_path_factory.mktemp("labs") / name)


@pytest.fixture
def lab(new_lab):
    lab = new_lab()
    yield lab
    lab.kill()


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Puts shell scripts, given by name, first on the path."""
    folder = tmp_path / "programs"

    def write(**scripts):
        folder.mkdir(exist_ok=True)
        for name, text in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{text}\n")
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
        return folder

    return write


class Example:
    """A user's folder: one of the examples, to edit and to run."""

    def __init__(self, lab, example):
        self.lab, self.path = lab, lab.folder
        shutil.copytree(ROOT / "examples" / example, lab.folder, dirs_exist_ok=True)
        lab.plan = yaml.safe_load(lab.plan_file.read_text()) | {"study": "tiny"}
        lab.edit()

    def write(self, name, text):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(text)

    def replace(self, name, old, new):
        """Returns the line of the change."""
        before, found, after = (self.path / name).read_text().partition(old)
        assert found, old
        self.write(name, before + new + after)
        return before.count("\n") + 1

    def study(self, **overlay):
        """As a new process would read it."""
        forget_modules()
        return Study(self.lab.plan_file, self.lab.grid(**overlay), None)

    def checked(self, **overlay):
        check_components(study := self.study(**overlay))
        return study


@pytest.fixture
def example(lab, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Its stamps count whole seconds.
    yield lambda name: Example(lab, name)
    forget_modules()


CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}{% if enable_thinking is false %}<plain>{% endif %}"
    "assistant: {% endif %}"
)


def byte_tokenizer():
    """One token a byte. As in SmolLM2, the pad token is the end token, and ends each chat turn."""
    import tokenizers
    import transformers

    alphabet = ["<end>", "<stop>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {token: index for index, token in enumerate(alphabet)}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<end>", chat_template=CHAT_TEMPLATE
    )


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """Saves a tiny random chat model."""
    import torch
    import transformers

    @functools.cache
    def save(architecture="llama", sliding_window=None, dtype=torch.float32, layers=2, **changes):
        folder, tokenizer = tmp_path_factory.mktemp(architecture), byte_tokenizer()
        config = transformers.AutoConfig.for_model(
            architecture,
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=256,
            num_hidden_layers=layers,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=16,
            max_position_embeddings=2048,
            initializer_range=0.1,
            sliding_window=sliding_window,
            bos_token_id=None,
            pad_token_id=0,
            eos_token_id=[0, 1],
            **changes,
        )
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return save


@pytest.fixture
def rank_in_a_thread(monkeypatch):
    """Spares the imports of accelerate and of a rank, in tests that are not about TRL's launch."""
    import huggingface_hub
    import torch

    from rltrials.integrations.llm.trl import ranks, worker

    @contextmanager
    def running(words, folder, variables):
        def rank(*arguments):
            with torch.autograd.set_multithreading_enabled(False):  # For the simulated device.
                worker.main(*arguments)

        thread = threading.Thread(target=rank, args=words[-2:], daemon=True)
        thread.start()

        def wait(seconds):
            thread.join(seconds)
            return None if thread.is_alive() else 0

        yield SimpleNamespace(wait=wait)

    monkeypatch.setattr(ranks, "running", running)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)  # As in a real rank.


@pytest.fixture(scope="session")
def play_out():
    """Prepares, tunes, trains and evaluates a study in this process, without Snakemake."""

    def run(study):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        study.grid.remember()
        done, batched = set(), set()

        def batch_with(node):
            """With `seeds_per_job`, other runs that are ready."""
            most = study.plan.resources.train.seeds_per_job
            if not most or node.job not in ("train", "trial"):
                return []
            runs = study.looks.runs() if node.job == "train" else study.grid.trials.values()
            ready = [
                run.name
                for run in sorted(runs, key=lambda run: run.seed or 0)
                if run.arm.trained
                and run.name not in batched | {node.target}
                and all(it.output.exists() for it in graph.needs(study, node.job, run.name))
            ]
            others = [] if node.target in batched else ready[: most - 1]
            batched.update([node.target, *others])
            return others

        def make(node):
            nonlocal study
            if node not in done:
                done.add(node)
                for need in graph.needs(study, node.job, node.target):
                    make(need)
                job = Job(study.frozen_file, node.job, node.target)
                if others := batch_with(node):
                    with suppress(UserError):  # Each is made again, alone if need be.
                        job.function(study, *job.arguments, *others)
                job.function(study, *job.arguments)
                if node.job == "winner":  # The next job would read the plan anew.
                    code = study.tree and study.tree.code
                    grid = Grid(study.plan, study.grid.plan_folder, code=code)
                    study = replace(study, grid=grid)

        for number in itertools.count(len(study.looks.taken()) + 1):
            for evaluation in graph.evaluations(study, study.looks.selected()):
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
def methods():
    """The text of a study's methods."""

    def text(study):
        paragraphs = paper_methods(study, Design.of(study), study.stats())
        return " ".join(itertools.chain(*paragraphs))

    return text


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
    from playwright.sync_api import sync_playwright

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
