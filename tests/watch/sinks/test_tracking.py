import json
import shutil
from contextlib import closing

import numpy as np
import pytest
import wandb

from rltrials.cli.watch import track
from rltrials.errors import UserError
from rltrials.storage.curves import CurveWriter
from rltrials.storage.locks import lock
from rltrials.storage.runs import (
    BestTrial,
    EpisodeResult,
    EvaluationRecord,
    LiveState,
    TaskResult,
    write_live_state,
)
from rltrials.study.study import Study
from rltrials.watch.trackers.sync import TrackerSync

STEPS = [32, 64, 96, 128]


@pytest.fixture
def study(lab):
    lab.write_one_run(tracking={"tensorboard": True, "wandb": {"project": "ours"}})
    lab.run_folder().mkdir(parents=True)
    yield Study(lab.plan_file, lab.grid(), None)
    wandb.teardown()


def train(lab, steps, position=0):
    with closing(CurveWriter(lab.run_paths().curve, position)) as curve:
        for step in steps:
            curve.append({"step": step, "return": step / 2})
        return curve.sync()


def evaluate(grid, tasks):
    episodes = [EpisodeResult(seed=7, metrics={"return": 2.0, "vote": None})]
    entries = [
        TaskResult(
            step=step,
            task=task,
            distinct_episodes=1,
            scores={"return": step, "vote": None},
            episodes=episodes,
        )
        for step in (64, 128)
        for task in tasks
    ]
    record = EvaluationRecord(arm="slow", seed=1, settings={}, evaluations=entries)
    record.write(grid.evaluation_file(*grid.runs.values()))


def sync(study, tracker, final=True):
    assert not list(TrackerSync(study, tracker).sync(final))


@pytest.fixture
def events(lab, read_tensorboard):
    return lambda: read_tensorboard(lab.results / "tensorboard/slow" / lab.run_folder().name)


def test_tensorboard_shows_a_renamed_arm_by_its_new_name(lab, study):
    study.grid.remember()
    train(lab, STEPS)
    sync(study, "tensorboard")
    (before,) = lab.results.glob("tensorboard/*/*/events*")
    sent = before.read_bytes()
    lab.write_one_run(arms={"new": {}})
    sync(lab.study(), "tensorboard")
    (after,) = lab.results.glob("tensorboard/*/*/events*")
    assert (after.parents[1].name, after.read_bytes()) == ("new", sent)


@pytest.fixture(params=["tensorboard", "wandb"])
def tracker(request):
    return request.param


@pytest.fixture
def curve(lab, tracker, events, read_wandb):
    def from_wandb():
        rows = read_wandb(lab.results, "slow")[1]
        return [(row["_step"], row["train/return"]) for row in rows if "train/return" in row]

    return from_wandb if tracker == "wandb" else lambda: events()["train/return"]


@pytest.mark.parametrize(
    ("given", "trackers", "mode"),
    [
        (None, [], None),
        ("tensorboard,wandb", ["tensorboard", "wandb"], "auto"),
        ({"wandb": "Offline"}, ["wandb"], "offline"),
        ({"wandb": False, "tensorboard": "true"}, ["tensorboard"], None),
    ],
)
def test_short_forms(lab, given, trackers, mode):
    tracking = Study.thaw(
        Study(lab.plan_file, lab.grid(tracking=given), None).freeze()
    ).plan.tracking
    assert (tracking.trackers(), tracking.wandb and tracking.wandb.mode) == (trackers, mode)


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        (True, "name a tracker"),
        ("tensorbord", "Did you mean 'tensorboard'"),
        ({"tensorboard": True, "checkpoints": True}, "only W&B"),
        ({"wandb": {"project": "a/b"}}, "tracking.wandb.project"),
    ],
)
def test_bad_settings(lab, given, fault):
    with pytest.raises(UserError, match=fault):
        lab.grid(tracking=given)


@pytest.mark.parametrize("same_sink", [True, False])
def test_a_resumed_run_continues_its_curve(lab, study, tracker, curve, same_sink):
    checkpoint = train(lab, [32])
    train(lab, [64, 96], checkpoint)
    sink = TrackerSync(study, tracker)
    for steps in [64, 96], [], [64], STEPS[1:]:
        train(lab, steps, checkpoint)
        sink = sink if same_sink else TrackerSync(study, tracker)
        assert not list(sink.sync(final=not same_sink or 128 in steps))
    assert curve() == [(step, step / 2) for step in STEPS]


def test_a_sink_killed_before_it_stored_its_cursor_doubles_nothing(lab, study, tracker, curve):
    position = train(lab, STEPS[:2])
    sync(study, tracker)
    (cursor,) = (lab.results / tracker).rglob("*.json")
    stored = cursor.read_bytes()
    train(lab, STEPS[2:], position)
    sync(study, tracker)
    cursor.write_bytes(stored)
    sync(study, tracker)
    assert curve() == [(step, step / 2) for step in STEPS]


def test_scores_reach_wandb_after_a_curve_that_passed_the_budget(lab, study, read_wandb):
    position = train(lab, STEPS)
    sync(study, "wandb")
    train(lab, [150], position)
    evaluate(study.grid, ["a"])
    sync(study, "wandb")
    rows = read_wandb(lab.results, "slow")[1]
    assert [row["_step"] for row in rows] == [*STEPS, 150, 151, 152]
    assert [row["evaluation/return"] for row in rows[-2:]] == [64, 128]


def test_a_damaged_run_holds_up_no_other(lab, study, events):
    lab.edit(seeds=[0, 1])
    lab.run_folder(seed=0).mkdir()
    (lab.run_folder(seed=0) / "curve.jsonl").write_text("nonsense\n")
    train(lab, STEPS)
    (fault,) = TrackerSync(Study(lab.plan_file, lab.grid(), None), "tensorboard").sync(final=True)
    assert "curve.jsonl is damaged" in fault
    assert len(events()["train/return"]) == 4


def test_wandb_gets_the_winners_settings_and_no_address(lab, study, monkeypatch):
    options = {"host": "lab-7", "data": "/home/ada/d.csv"}
    lab.edit(tuning={"space": {"gamma": [0.5, 0.6]}, "trials": 2, "budget": 32})
    lab.edit(environment={"options": options})
    study, given = Study(lab.plan_file, lab.grid(), None), {}
    sink, start = TrackerSync(study, "wandb"), wandb.init
    monkeypatch.setattr(wandb, "init", lambda **run: given.update(run["config"]) or start(**run))
    BestTrial(number=0, values={"gamma": 0.6}, score=1).write(
        study.grid.searches["slow"].winner_file
    )
    lab.run_folder().mkdir()
    (lab.run_folder() / "live.json").write_text("{")  # It holds up no curve.
    train(lab, STEPS[:1])
    assert not list(sink.sync(final=True))
    assert given["learner"]["gamma"] == 0.6
    assert given["environment"]["options"] == {"host": "(withheld)", "data": "d.csv"}


def test_a_finished_study_is_sent_by_command(lab, study, events, read_wandb, monkeypatch):
    monkeypatch.chdir(lab.folder)
    train(lab, STEPS)
    write_live_state(lab.run_paths(), 128, LiveState({}, set(), np.zeros((4, 6, 3), np.uint8)))
    for name in ("snapshots/64/policy.pt", "snapshots/128/policy.pt", "checkpoints/96.ckpt"):
        (lab.run_folder() / name).parent.mkdir(parents=True)
        (lab.run_folder() / name).write_text(name)
    evaluate(study.grid, ["a|<b>", "c"])
    for _ in range(2):
        track([lab.plan_file])

    assert events()["evaluation/return/c"] == [(64, 64), (128, 128)]
    assert [(step, image.width) for step, image in events()["train/screen"]] == [(128, 6)]
    ((_, table),) = events()["evaluation/episodes"]
    assert (
        table.string_val[0].decode().endswith("a&#124;&#60;b&#62; | 7 | 2 | n/a\nc | 7 | 2 | n/a")
    )

    (run,), rows, artifacts = read_wandb(lab.results, "slow")
    assert (run.project, run.run_group, run.display_name) == ("ours", "tiny", "slow-1")
    assert [(row["evaluation/step"], row["evaluation/return/c"]) for row in rows[4:]] == [
        (64, 64),
        (128, 128),
    ]
    (files,) = lab.results.glob("wandb/offline-run-*/files")
    assert (files / rows[3]["train/screen.path"]).read_bytes().startswith(b"\x89PNG")
    table = json.loads((files / rows[-1]["evaluation/episodes.path"]).read_text())
    assert table["data"] == [["a|<b>", 7, 2, None], ["c", 7, 2, None]]
    assert "model" not in [artifact.type for artifact in artifacts]

    lab.edit(tracking={"checkpoints": True}, evaluation={"episodes": 1})
    evaluate(lab.grid(), ["c"])
    track([lab.plan_file])
    runs, rows, artifacts = read_wandb(lab.results, "slow")
    assert [part.run_id for part in runs] == [run.run_id] * 2
    assert [row["_step"] for row in rows] == [*STEPS, 129, 130, 131, 132]
    models = [artifact for artifact in artifacts if artifact.type == "model"]
    assert [sorted(model.aliases) for model in models] == [
        ["latest", "step-64"],
        ["latest", "step-128"],
    ]
    assert [entry.path for model in models for entry in model.manifest.contents] == [
        "policy.pt"
    ] * 2
    assert len(events()["evaluation_2/return"]) == len(events()["evaluation/return/c"]) == 2

    shutil.rmtree(lab.results / "tensorboard")
    held = lock(study.paths.sink("tracker", "wandb", "lock"))
    with held, pytest.raises(UserError, match="feeding it already"):
        track([lab.plan_file])
    assert len(events()["train/return"]) == 4
