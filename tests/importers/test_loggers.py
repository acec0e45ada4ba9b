"""Logs as the real libraries write them, finished and while they grow."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rltrials.errors import UserError
from rltrials.importers.curve import MissingKey
from rltrials.importers.reading import RunLog
from rltrials.importers.source import LogSource

EVENTS = "events.out.tfevents.1.host"
POINTS = [(10, 1), (20, 2), (30, 3)]


def run_log(files, key="return", time_share=np.inf):
    return RunLog(LogSource(files=files, key=key), Path(), time_share)


def points(curves):
    pairs = (zip(it.steps.tolist(), it.values.tolist(), strict=True) for it in curves.values())
    return [point for curve in pairs for point in curve]


def read(files, key="return"):
    return points(run_log(files, key).read()[0])


@pytest.mark.slow
def test_stable_baselines3s_logs_give_what_their_own_readers_give(analyze):
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import configure
    from stable_baselines3.common.monitor import load_results

    run, tag = "logs/ppo/1", "rollout/ep_rew_mean"
    env = make_vec_env("CartPole-v1", n_envs=2, seed=1, monitor_dir=run)
    model = PPO("MlpPolicy", env, n_steps=32, n_epochs=1, seed=1, device="cpu")
    model.set_logger(configure(run, ["csv", "json", "tensorboard"]))
    judge = EvalCallback(make_vec_env("CartPole-v1", seed=2), None, None, 3, 64, run, verbose=0)
    model.learn(256, judge)
    model.logger.close()
    env.close()

    episodes = load_results(run)
    assert len(episodes) > 4
    assert read(run, "r") == list(zip(episodes.l.cumsum(), episodes.r, strict=True))
    scalars = EventAccumulator(run).Reload().Scalars(tag)
    assert read(f"{run}/events.*", tag) == [(scalar.step, scalar.value) for scalar in scalars]
    logged = pd.read_csv(f"{run}/progress.csv")[["time/total_timesteps", tag]].dropna()
    for name in ("progress.csv", "progress.json"):
        np.testing.assert_allclose(read(f"{run}/{name}", tag), logged, rtol=1e-14)
    np.testing.assert_allclose(read(run, tag), logged, rtol=1e-6)
    curve = analyze("logs/{arm}/{seed} --metric results").arms["ppo"].curve
    assert curve.steps == judge.evaluations_timesteps
    assert curve.iqm == pytest.approx(np.mean(judge.evaluations_results, axis=1))
    with pytest.raises(MissingKey) as missing:
        read(run, "reward")
    assert {"r", "results", tag} <= set(missing.value.logged)


@pytest.mark.slow
def test_scalars_in_either_style_among_other_summaries():
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter("run") as writer:
        writer.add_text("return/notes", "text")
        writer.add_histogram("weights", np.arange(9), 1)
        writer.add_scalar("return", 0.1, 1)
        writer.add_scalar("return", 0.2, 2, new_style=True, double_precision=True)
        writer.add_scalar("returns", 7, 3)
    assert read("run") == [
        (1, EventAccumulator("run").Reload().Scalars("return")[0].value),
        (2, 0.2),
    ]
    with pytest.raises(MissingKey, match=r"It holds return, returns\. Did you mean 'return'"):
        read("run", "retrun")


def test_an_event_file_is_read_up_to_any_cut(log_events):
    path = log_events(EVENTS, POINTS)
    whole = path.read_bytes()
    start = len(whole) // 3 * 2
    for size in range(start + 1, len(whole)):
        path.write_bytes(whole[:size])
        curves, (warning,) = run_log(EVENTS).read()
        assert points(curves) == POINTS[:2] and f"is cut off at byte {start}" in warning


@pytest.mark.parametrize("byte", [-6, -35])
def test_an_event_file_is_read_up_to_a_changed_byte(log_events, byte):
    path = log_events(EVENTS, POINTS)
    changed = bytearray(path.read_bytes())
    changed[byte] ^= 1
    path.write_bytes(changed)
    curves, (warning,) = run_log(EVENTS).read()
    assert points(curves) == POINTS[:2] and "is damaged" in warning
    path.write_text("arm,seed,score\n")
    with pytest.raises(UserError, match="not a TensorBoard event file"):
        read(EVENTS)


def test_a_monitor_file_that_a_spreadsheet_saved(save):
    save(
        "1.csv", 'sep=;\r\n"#{""t_start"": 0}";;\r\nr;l;t\r\n1,5;9;0,1\r\n2;9;0,2'.encode("utf-16")
    )
    assert read("1.csv", "r") == [(9, 1.5), (18, 2)]


def test_a_resumed_run_replaces_what_it_repeats(log_events, save):
    save(f"run/{EVENTS}.gz", log_events("first", POINTS).read_bytes())
    log_events("run/events.out.tfevents.2.host", [(20, 5), (40, 6)])
    curves, (warning,) = run_log("run").read()
    assert points(curves) == [(10, 1), (20, 5), (40, 6)] and "replaces 2 points" in warning


@pytest.mark.parametrize(
    ("name", "key", "text"),
    [
        ("log.csv", "return", "global_step,return\n10,1.0\n20,2.0\n30,3.0\n"),
        ("log.jsonl", "return", "".join(f'{{"step": {s}, "return": {v}}}\n' for s, v in POINTS)),
        ("monitor.csv", "r", '#{"t_start": 0}\nr,l,t\n1,10,0.1\n2,10,0.2\n3,10,0.3\n'),
        (EVENTS, "return", None),
    ],
    ids=["csv", "jsonl", "monitor", "events"],
)
def test_a_growing_log_never_shows_half_a_point(save, log_events, name, key, text):
    content = text.encode() if text else log_events("whole", POINTS).read_bytes()
    log, seen = run_log(f"runs/*/{name}", key), []
    for size in range(len(content) + 1):
        seen.append(points(log.poll()))
        save(f"runs/x/{name}", content[:size])
    assert all(each == POINTS[: len(each)] for each in seen)
    assert {len(each) for each in seen} == {0, 1, 2}
    assert points(log.poll()) == points(log.read()[0]) == POINTS


def test_polling_reads_only_what_changed_and_only_when_it_is_due(log_events):
    log_events(EVENTS, POINTS[:1])
    eager, thrifty = run_log(EVENTS), run_log(EVENTS, time_share=1e-12)
    assert eager.poll() is eager.poll()
    assert points(thrifty.poll()) == POINTS[:1]
    log_events(EVENTS, POINTS[1:])
    assert (points(eager.poll()), points(thrifty.poll())) == (POINTS, POINTS[:1])


def test_of_two_attempts_from_one_checkpoint_the_one_that_went_on_counts(save):
    save("first.csv", "step,return\n10,1\n30,1\n")
    save("killed.csv", "step,return\n35,2\n95,2\n")
    save("finished.csv", "step,return\n33,3\n100,3\n")
    log = RunLog(LogSource(files="*.csv", key="return"), Path(), resumed=True)
    curves, warnings = log.read()
    assert points(curves) == [(10, 1), (30, 1), (33, 3), (100, 3)]
    assert len(warnings) == 1 and "replaces the points from killed.csv, line 2" in warnings[0]
