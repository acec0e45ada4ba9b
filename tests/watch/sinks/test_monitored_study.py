"""Real workflows, with trackers and channels that work, are down, hang and die."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from rltrials.storage.curves import read_curve
from rltrials.storage.runs import EvaluationRecord
from rltrials.watch.alerts.log import AlertLog

pytestmark = pytest.mark.slow

BUDGET = 2048
GAME = {
    "environment": {"kind": "gameboy", "max_steps": 200, "observation": "symbolic"},
    "budget": BUDGET,
    "evaluation": {"episodes": 2, "actions": "sampled"},
    "baselines": ["random"],
    "hypotheses": [{"id": "H1", "arm": "slow", "beats": "random"}],
    "resources": {"checkpoint_seconds": 0.3},
    "tracking": {"tensorboard": True, "wandb": "offline", "checkpoints": True},
    "alerts": {"channels": ["HOOK"], "events": "all"},
}


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def family_of(workflow):
    """Its living descendants, each with its `cmdline` and `environ` under `info`."""
    family = []
    for process in psutil.Process(workflow.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.info = {"cmdline": process.cmdline(), "environ": process.environ()}
            family.append(process)
    return family


def test_a_killed_and_resumed_study_is_monitored_to_its_end(
    lab, monkeypatch, hook, mail, closed_port, silent_port, read_tensorboard, read_wandb
):
    secrets = {
        "HOOK": hook.url,
        "MAIL": mail.url,
        "DOWN": f"json://127.0.0.1:{closed_port}/hunter2",
        "HANGS": f"json://127.0.0.1:{silent_port}/hunter2?rto=3600",
        "WANDB_API_KEY": "hunter2" + "0" * 33,
    }
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    lab.write_one_run(**GAME)
    events = lab.results / "tensorboard/slow" / lab.run_folder().name

    workflow = lab.start("results/tiny/stats.json", "--cores", "1")
    lab.wait_for_checkpoints()
    os.killpg(workflow.pid, signal.SIGSTOP)
    lab.wait_for((events / "sent.json").exists)
    lab.wait_for(lambda: list(lab.results.glob("wandb/offline-run-*")))
    family = family_of(workflow)
    sinks = [it for it in family if "rltrials.watch.sink_process" in it.info["cmdline"]]
    assert len(sinks) == 3
    assert not any("torch" in part.path for it in sinks for part in it.memory_maps())
    assert [it.info["cmdline"][-1] for it in family if "HOOK" in it.info["environ"]] == ["HOOK"]
    lab.kill()

    more = "alerts={channels: [HOOK, MAIL, DOWN, HANGS], cooldown_seconds: 1e3}"
    output = lab.run("results/tiny/stats.json", "--cores", "1", "--config", more)
    assert all(map(is_gone, family))
    assert [row["status"] for row in lab.ledger()] == ["killed", "done"]
    assert output.count("the channel DOWN is failing") == 1
    assert output.count("the channel HANGS did not finish") == 1
    assert output.count("was killed") == 1

    alerts = AlertLog(lab.grid().paths).read()
    assert {"crash", "checkpoint", "flag", "map", "finished"} <= {alert.event for alert in alerts}
    verdict = lab.json("stats.json")["comparisons"][0]["sentence"]
    assert [verdict in alert.text for alert in alerts] == [False] * (len(alerts) - 1) + [True]
    heard, mailed = ("\n".join(text for _, text in it.messages) for it in (hook, mail))
    assert [heard.count(alert.text) for alert in alerts] == [1] * len(alerts)
    assert "was killed" in mailed and "The study is finished" in mailed

    curve = read_curve(lab.run_paths().curve)
    steps, losses = ([row[key] for row in curve] for key in ("step", "value_loss"))
    assert steps == list(range(32, BUDGET + 1, 32))
    series = read_tensorboard(events)
    assert [step for step, _ in series["train/value_loss"]] == steps
    assert [loss for _, loss in series["train/value_loss"]] == pytest.approx(losses)
    assert series["train/screen"][-1][1].width == 160
    scores = EvaluationRecord.read(next(lab.run_folder().glob("evaluation-*.json"))).evaluations
    returns = [entry.scores["return"] for entry in scores]
    assert [score for _, score in series["evaluation/return"]] == pytest.approx(returns)
    runs, rows, artifacts = read_wandb(lab.results, "slow")
    assert len({run.run_id for run in runs}) == 1
    assert [row.get("train/value_loss") for row in rows] == [*losses, None, None]
    assert [row["evaluation/return"] for row in rows[-2:]] == returns
    assert [artifact.type for artifact in artifacts].count("model") == 2
    assert "evaluation/return" in read_wandb(lab.results, "random")[1][0]

    assert "hunter2" not in output
    files = [file for file in lab.folder.rglob("*") if file.is_file()]
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []


def test_a_failed_study_says_so_though_its_tracker_died(lab, monkeypatch, hook):
    lab.write_one_run(tracking="tensorboard", alerts="HOOK")
    monkeypatch.delenv("HOOK", raising=False)
    assert "HOOK is not set" in lab.run(succeeds=False)
    assert not lab.ages()

    monkeypatch.setenv("HOOK", hook.url)
    (lab.run_folder() / "curve.jsonl").mkdir(parents=True)
    workflow = lab.start("results/tiny/scores.csv")
    (tracker,) = lab.wait_for(
        lambda: [it for it in family_of(workflow) if "tensorboard" in it.info["cmdline"]]
    )
    tracker.kill()
    assert workflow.wait() != 0
    output = (lab.folder / "started.log").read_text()
    assert output.count("the tracker tensorboard died") == 1
    heard = "\n".join(text for _, text in hook.messages)
    assert "(train, attempt 1) failed. IsADirectoryError" in heard
    assert "stopped unfinished, with 0 of 1 runs done" in heard
