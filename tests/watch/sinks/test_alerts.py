import json
import sys
import time
from contextlib import closing, suppress

import pytest

from rltrials.errors import UserError
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.storage.curves import CurveWriter
from rltrials.storage.locks import exclusive
from rltrials.storage.paths import StudyPaths
from rltrials.storage.runs import BestTrial, LiveState, write_live_state
from rltrials.study.study import Study
from rltrials.watch.alerts.channels import Channel, connect, create_cursor
from rltrials.watch.alerts.detector import AlertDetector
from rltrials.watch.alerts.log import Alert, AlertCursor, AlertLog, summary
from rltrials.watch.monitor import Monitor, _SinkProcess


def open_study(lab, **config):
    study = Study(lab.plan_file, lab.grid(**config), None)
    study.paths.folder.mkdir(parents=True, exist_ok=True)
    return study


def texts(study, event):
    log = AlertLog(study.paths)
    log.add(AlertDetector(study).detect())
    return [alert.text for alert in log.read() if alert.event == event]


def alert(event, text):
    return Alert(event=event, text=text, key=text)


@pytest.mark.parametrize(
    "given", ["A,B", ["A", "$B", "A"], {"Channels": "${A} B"}, {"channels": ["A", "B"]}]
)
def test_short_forms_name_channels_and_move_no_run(lab, given):
    grid = lab.grid(alerts=given, tracking="tensorboard")
    assert grid.plan.alerts.channels == ("A", "B")
    study, plain = (Study(lab.plan_file, it, None) for it in (grid, lab.grid()))
    assert study.protocol_file == plain.protocol_file
    assert Study.thaw(study.freeze()).plan.alerts == grid.plan.alerts


@pytest.mark.parametrize(
    "given",
    [
        "slack://hunter2",
        ["A", "mailto://me:hunter2@example.org"],
        {"channels": {"slack": "hunter2"}},
        {"channels": ["xoxb-hunter2"]},
        {"slack://hunter2": True},
        {"events": "slack://hunter2"},
    ],
)
def test_a_url_in_the_plan_is_refused_and_not_echoed(lab, given):
    with pytest.raises(UserError, match="name an environment variable") as refusal:
        lab.grid(alerts=given)
    assert "hunter2" not in str(refusal.value)


def test_events_are_chosen_by_name(lab):
    assert lab.grid(alerts={"events": "Crash, map"}).plan.alerts.events == ("map", "crash")
    assert "checkpoint" in lab.grid(alerts={"events": "all"}).plan.alerts.events
    with pytest.raises(UserError, match="Did you mean 'finished'"):
        lab.grid(alerts={"events": ["finish"]})


@pytest.mark.parametrize(
    ("url", "fault"),
    [
        ("", "HOOK is not set"),
        ("hunter2", "cannot read HOOK"),
        ("slak://hunter2", "cannot read HOOK"),
        ("json://127.0.0.1/hunter2 json://127.0.0.1/b", "as one URL"),
    ],
)
def test_an_unusable_variable_is_refused_and_not_echoed(monkeypatch, caplog, capfd, url, fault):
    monkeypatch.setenv("HOOK", url)
    with pytest.raises(UserError, match=fault) as refusal:
        connect("HOOK")
    assert "hunter2" not in str(refusal.value) + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("package", "config"),
    [
        ("apprise", {"alerts": "HOOK"}),
        *((name, {"tracking": name}) for name in ("tensorboard", "wandb")),
    ],
)
def test_a_missing_extra_stops_compute_but_no_redrawing(lab, monkeypatch, capsys, package, config):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UserError, match=f"pip install {package}"):
        Monitor(open_study(lab, **config), computing=True)
    Monitor(open_study(lab, **config), computing=False)
    assert "going on without" in capsys.readouterr().err


def test_a_sink_process_takes_no_file_of_the_users_for_a_module(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    (lab.folder / "random.py").write_text("raise SystemExit(3)")
    # Without a plan, it ends as soon as its imports are done.
    _SinkProcess(open_study(lab), lab.folder / "absent", "channel", "A", {}).wait(time.monotonic())
    assert "absent" in (lab.results / "logs/followers/channel-A.log").read_text()


def test_the_first_seed_of_each_arm_to_get_somewhere_is_announced_once(lab):
    study = open_study(lab)
    write_live_state(lab.run_paths("slow", 1), 96, LiveState({}, {("map", "woods")}))
    write_live_state(
        lab.run_paths("slow", 2), 64, LiveState({}, {("map", "woods"), ("flag", "oil")})
    )
    assert len(texts(study, "map")) == 1
    write_live_state(
        lab.run_paths("fast"), 32, LiveState({}, {("map", "woods"), ("badge", "badge 1")})
    )
    assert texts(study, "map") == [
        "slow seed 2 reached the map woods in training by step 64, a first for its arm.",
        "fast seed 1 reached the map woods in training by step 32, a first for its arm.",
    ]
    assert [text.split(" in ")[0] for text in texts(study, "badge") + texts(study, "flag")] == [
        "fast seed 1 won badge 1",
        "slow seed 2 set the flag oil",
    ]


def test_a_tuned_arms_milestones_are_not_announced_again_once_it_has_a_winner(lab):
    lab.edit(tuning={"space": {"gamma": [0.5, 0.6]}, "trials": 2, "budget": 32})
    study = open_study(lab)
    write_live_state(lab.run_paths(), 32, LiveState({}, {("map", "woods")}))
    assert len(texts(study, "map")) == 1
    BestTrial(number=0, values={"gamma": 0.6}, score=1).write(
        study.grid.searches["slow"].winner_file
    )
    assert len(texts(open_study(lab), "map")) == 1


def test_a_damaged_file_silences_no_other_run(lab):
    study, found = open_study(lab), []
    lab.run_folder().mkdir(parents=True)
    for name in ("live.json", "curve.jsonl"):
        (lab.run_folder() / name).write_text("nonsense\n")
    write_live_state(lab.run_paths("fast"), 32, LiveState({}, {("map", "woods")}))
    (lab.run_folder("fast") / "snapshots/64").mkdir(parents=True)
    with pytest.raises(UserError, match=r"curve\.jsonl is damaged"):
        found += AlertDetector(study).detect()
    assert [it.event for it in found] == ["map", "checkpoint"]


@pytest.mark.parametrize("column", ["return", "reward"])
def test_a_plateau_is_a_whole_stretch_without_gain(lab, column):
    lab.edit(budget=1280)
    study = open_study(lab)
    for seed, last, ceiling in (1, 1248, 2000), (2, 928, 320):
        lab.run_folder(seed=seed).mkdir(parents=True)
        with closing(CurveWriter(lab.run_paths(seed=seed).curve, 0)) as curve:
            for step in range(32, last + 1, 32):
                curve.append({"step": step, column: min(step, ceiling)})
    assert texts(study, "plateau") == []
    with (lab.run_folder(seed=2) / "curve.jsonl").open("a") as file:
        print(json.dumps({"step": 960}), file=file)
    (text,) = texts(study, "plateau")
    assert text.startswith("slow seed 2") and "320 over steps 640 to 960, after 320" in text


def test_failed_and_killed_attempts_are_crashes_and_a_running_one_is_not(lab):
    study = open_study(lab)
    trial = AttemptRecorder(study.paths.run("trials/slow/3"), "trial")
    with suppress(UserError), trial.running():
        raise MemoryError("out of\nmemory")
    run = lab.run_paths()
    with AttemptRecorder(run, "train").running():
        with exclusive(run, "train"):
            (failed,) = texts(study, "crash")
        _, killed = texts(study, "crash")  # Its lock is gone, as when its process dies.
    assert failed.startswith("trials/slow/3 (trial, attempt 1) failed. MemoryError: out of memory")
    assert killed.startswith(f"{run.name} (train, attempt 1) was killed")


def test_the_log_outlives_half_a_line(tmp_path):
    paths = StudyPaths(tmp_path)
    AlertLog(paths).add([alert("map", "a")])
    with (tmp_path / "alerts.jsonl").open("a") as file:
        file.write('{"time_utc": "20')
    AlertLog(paths).add([alert("map", "a"), alert("map", "b")])
    assert [it.text for it in AlertLog(paths).read()] == ["a", "b"]


def test_a_cooldown_gathers_alerts_of_one_kind_and_holds_no_crash(lab):
    settings = lab.grid(alerts={"cooldown_seconds": "60"}).plan.alerts
    cursor, alerts = AlertCursor(sent=[], times={}), []

    def hear(now, *new, final=False):
        alerts.extend(alert(*it.split()) for it in new)
        cursor.mark_sent(groups := cursor.due(alerts, settings, now, final), now)
        return [summary(group, limit=2) for group in groups]

    assert hear(0, "flag f1", "crash c1", "checkpoint unwanted") == ["c1", "f1"]
    assert hear(1, "flag f2", "flag f3", "crash c2", "badge b1") == ["c2", "b1"]
    assert hear(59, "flag f4") == []
    assert hear(60) == ["f3\nf4 (1 more of this kind in alerts.jsonl)"]
    assert hear(61, "flag f5", "finished end", final=True) == ["end", "f5"]


def test_a_channel_gets_what_it_missed_while_down_and_nothing_twice(lab, hook, monkeypatch):
    monkeypatch.setenv("HOOK", hook.url)
    study, log = open_study(lab, alerts="HOOK"), AlertLog(lab.grid().paths)
    log.add([alert("map", "before its time")])
    create_cursor(study, "HOOK")
    log.add([alert("crash", "c1")])
    hook.broken = True
    (fault,) = Channel(study, "HOOK").sync(final=True)
    assert "$HOOK" in fault and "hunter2" not in fault
    hook.broken = False
    log.add([alert("flag", "<b> & co")])
    for _ in range(2):
        create_cursor(study, "HOOK")
        assert not list(Channel(study, "HOOK").sync(final=False))
    assert hook.messages == [("rltrials tiny: crash, flag", "c1\n<b> & co")]
