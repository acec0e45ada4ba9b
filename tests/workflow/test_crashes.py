"""However a job dies or hangs, every view of the study says so."""

import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from rltrials.jobs.fail import count_as_failed
from rltrials.report.ledger import write_ledger
from rltrials.storage.attempts import read_attempts
from rltrials.watch.alerts.detector import AlertDetector
from rltrials.watch.dashboard import markup
from rltrials.watch.dashboard.study_state import read_state
from rltrials.watch.status import study_status

pytestmark = pytest.mark.slow

SCORES = "results/tiny/scores.csv"


def write_faulty(lab, monkeypatch, faults, **plan):
    shutil.copy(Path(__file__).with_name("faulty.py"), lab.folder)
    lab.write_dial({"a": {}}, snapshots=1, **plan)
    lab.edit(environment={"id": "faulty:Dial"}, learner={"kind": "faulty:Guess"})
    monkeypatch.setenv("FAULTS", ",".join(faults))


def views(lab):
    """What `status`, the alerts, the dashboard and the ledger say."""
    study = lab.study()
    write_ledger(study.paths)
    failures = read_state(lab.results).failures
    return [
        lab.cli("status", "plan.yaml"),
        "\n".join(alert.text for alert in AlertDetector(study).detect()),
        markup.render("failures", failures, 0)
        + "".join(markup.render("log", it, False) for it in failures),
        (lab.results / "ledger.md").read_text(),
    ]


def test_signals_and_exits_are_failures_with_their_cause(lab, monkeypatch):
    faults = ["segv@evaluate runs/a/1", "oom@evaluate runs/a/2", "exit@evaluate runs/a/3"]
    write_faulty(lab, monkeypatch, [*faults, "import@train runs/a/4"], seeds=[1, 2, 3, 4, 5])
    terminal = lab.run(SCORES, succeeds=False)
    for noise in ("CalledProcessError", "WorkflowError", "Exiting because", "profile"):
        assert noise not in terminal
    for said in (terminal, *views(lab)):
        for cause in ("SIGSEGV", "runs out of memory", "exited with status 3", "no module today"):
            assert cause in said
        for more in ("The dial is made", "faulty.py", "resources.evaluate.mem_mb", "rltrials fail"):
            assert more in said
    assert [status.state for status in study_status(lab.grid())] == [*["failed"] * 4, "done"]
    signals = {row["seed"]: (row["status"], row["signal"]) for row in lab.ledger("evaluate")}
    assert signals == {
        "1": ("failed", "SIGSEGV"),
        "2": ("failed", "SIGKILL"),
        "3": ("failed", ""),
        "5": ("done", ""),
    }
    study = lab.study()
    failure, _ = count_as_failed(study, next(iter(study.grid.runs.values())), "It always does")
    assert "SIGSEGV" in failure.reason


def test_a_hang_is_a_stall_and_a_second_ctrl_c_ends_it(lab, monkeypatch):
    write_faulty(lab, monkeypatch, ["hang@evaluate"], seeds=[1], alerts={"stall_seconds": 1})
    workflow, grid = lab.start(SCORES), lab.grid()
    log = lab.run_folder("a") / "attempts/evaluate-1.log"
    lab.wait_for(lambda: log.exists() and "faulty.py" in log.read_text())
    lab.wait_for(lambda: study_status(grid)[0].state == "stalled")
    for said in views(lab):
        assert "has stalled" in said and "no progress for" in said and "kill -9" in said
    lab.wait_for(lambda: "has stalled" in (lab.folder / "started.log").read_text())

    os.killpg(workflow.pid, signal.SIGINT)
    lab.wait_for(lambda: "Interrupted once" in log.read_text())
    lab.wait_for(lambda: "Terminating" in (lab.folder / "started.log").read_text())
    os.killpg(workflow.pid, signal.SIGINT)
    assert workflow.wait() != 0
    assert "Traceback" not in (lab.folder / "started.log").read_text()
    lab.wait_for(lambda: read_attempts(grid.paths)[-1].status == "interrupted")


def test_a_failed_summary_is_shown_until_it_is_made(lab, play_out):
    lab.write_dial({"a": {"diverges": [1]}}, seeds=[1], snapshots=1)
    play_out(lab.study())
    for said in (lab.run(SCORES, succeeds=False), *views(lab)):
        assert "summaries/scores (summary, attempt 1) failed" in said
        assert "set analysis.floor" in said and "No run is affected" in said
    lab.edit(analysis={"floor": 0})
    lab.scores()
    assert [row["status"] for row in lab.ledger("summary")] == ["failed", "done"]
    assert "summaries" not in lab.cli("status", "plan.yaml")


def test_jobs_share_a_gpu_that_their_code_sees_as_it_is_imported(lab, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    resources = {"evaluate": {"gpu": 0.5}}
    write_faulty(lab, monkeypatch, ["hang@evaluate"], seeds=[1, 2, 3], resources=resources)
    lab.edit(device="cpu")
    lab.start(SCORES, "--cores", "8", "--resources", "gpu=1")

    def logs():
        return [path.read_text() for path in lab.results.glob("runs/*/*/attempts/evaluate-1.log")]

    trained = "runs/*/*/trained.json"
    lab.wait_for(lambda: len([*lab.results.glob(trained)]) == 3 and sum(map(bool, logs())) >= 2)
    assert [text.splitlines()[0] for text in logs()] == ["The dial is made, with the GPUs 3."] * 2
    assert {a.gpus for a in read_attempts(lab.grid().paths) if a.job == "evaluate"} == {0.5}


def test_a_terminal_gets_a_bar_and_jobs_keep_within_the_memory(lab, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "3000")
    monkeypatch.setenv("TERM", "xterm")
    lab.write_dial({"a": {}}, seeds=[1, 2, 3])
    dry = lab.run(SCORES, "--dry-run").splitlines()
    assert {"Runs to train: 3 (a 3).", "Other jobs: 3 evaluate, 1 scores."} < set(dry)
    assert len(dry) < 8

    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(lab.command(SCORES, "--cores", "3"), cwd=lab.folder, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert "━" in shown.decode() and (lab.folder / SCORES).exists()
    # No two jobs of 2,000 MB fit, so their logs are written in turn.
    attempts = read_attempts(lab.grid().paths)
    ends = [lab.results.joinpath(a.log).with_suffix(".json").stat().st_mtime for a in attempts]
    assert all(end <= later.started for end, later in zip(ends, attempts[1:], strict=False))
    assert attempts[0].cpu_seconds > 0.2, "the first job pays for the imports"

    lab.edit(seeds=[1, 2, 3, 4], hypotheses=[{"id": "H", "arm": "a", "beats": "b"}])
    lab.edit(arms={"b": {"environment": {"options": {"gain": 2}}}})
    dry = lab.run(SCORES, "--dry-run").splitlines()
    assert {"Runs to train: 5 (a 1, b 4).", "Runs kept: 3."} < set(dry)
    assert dry[-1].startswith("Warning: ")
    assert lab.run(SCORES, "--dry-run", "--verbose").count("rule train:") == 5
