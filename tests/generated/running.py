"""Take a plan through the commands that a user would give."""

import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import typer

from rltrials.api.figures.canvas import Canvas
from rltrials.cli import register, verify
from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.report.figures import render
from rltrials.workflow.controller import Controller
from rltrials.workflow.loading import load_study

PLAN, FOLDER, TERMINAL = map(Path, ["plan.yaml", "results/made", "terminal.log"])


class Refused(Exception):
    pass


class InProcess:
    """The real controller and jobs, called in their order without Snakemake."""

    def __init__(self, play_out, write_up):
        self._play_out, self._write_up = play_out, write_up

    def register(self):
        _refusing(register.register, [PLAN])

    def amend(self):
        _refusing(register.amend, [PLAN], "The plan changed.")

    def fail(self, arm, seed, task):
        register.fail(arm, seed, "It always crashes.", [PLAN], task=task)

    def verify(self, replay):
        with pytest.raises(typer.Exit) as ended:
            verify.verify(FOLDER, [PLAN] * replay, replay=["*"] * replay)
        assert not ended.value.exit_code, f"It does not verify: see {TERMINAL}"

    def run(self, drawn):
        """Returns whether the study finished."""
        snakemake = mock.Mock(is_module=False, on_cluster=False, offered_gpus=None)
        snakemake.command_line.return_value = [PLAN], {}
        study = _refusing(load_study, snakemake, {})
        dag = SimpleNamespace(study=study, grid=study.grid, snakemake=snakemake)
        dag.asks_only_for_ledger, dag.batches = lambda: False, mock.Mock()
        dag.software, dag.uses_gpus = mock.Mock(is_own=True), lambda: False
        snakemake.before_dag = _refusing
        controller = Controller(dag)
        with ExitStack() as stack:
            # The lock and the handler last as long as the process, which here goes on.
            stack.callback(lambda: getattr(controller, "_lock", None) and controller._lock.close())
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
            # It is slow, and has no part in any result.
            stack.enter_context(mock.patch("os.fsync", lambda _: None))
            _refusing(controller.start)
            if not drawn:
                stack.enter_context(mock.patch.object(render, "render", _blank))
            try:
                study = self._play_out(study)
                summaries.scores(study)
                summaries.stats(study)
                self._write_up(study)
            except BaseException as error:
                controller.fail()
                if isinstance(error, UserError):
                    print(error)
                    return False
                raise
            controller.succeed()
        return True


def _blank(figure, data):
    (canvas := Canvas()).axes(0.1).set_axis_off()
    canvas.figure.set_layout_engine("none")
    return canvas.figure


def _refusing(function, *arguments):
    try:
        return function(*arguments)
    except (UserError, SystemExit) as error:
        raise Refused(str(error)) from error


class CommandLine:
    def register(self):
        self._command("register", PLAN)

    def amend(self):
        self._command("amend", PLAN, "--why", "The plan changed.")

    def fail(self, arm, seed, task):
        flags = ["--arm", arm, "--seed", seed, *(["--task", task] if task else [])]
        self._command("fail", PLAN, *flags, "--why", "It always crashes.")

    def verify(self, replay):
        self._command("verify", FOLDER, *["--plan", PLAN, "--replay", "*"] * replay)

    def run(self, drawn):
        try:
            self._command("run", PLAN, "all", "paper", "--cores", "1")
        except Refused as error:
            if "The study is unfinished" in str(error):
                return False
            raise
        return True

    def _command(self, *words):
        program = Path(sys.executable).with_name("rltrials")
        done = subprocess.run([program, *map(str, words)], capture_output=True, text=True)
        print(output := done.stdout + done.stderr)
        assert not re.search("^Traceback", output, re.M), output
        if done.returncode:
            raise Refused(output)
