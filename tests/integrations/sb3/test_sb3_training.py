"""Training, resuming, evaluating, exporting and tuning, with the real libraries."""

import signal
import sys
import tracemalloc
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import rltrials
from rltrials.api.environment import training_seed
from rltrials.api.episodes import play
from rltrials.errors import Stopped
from rltrials.export.policy import PolicyExport
from rltrials.integrations.sb3 import training
from rltrials.integrations.sb3.checkpoints import ModelState
from rltrials.integrations.sb3.model import build, wrap
from rltrials.integrations.sb3.vec_env import TrainingEnvs
from rltrials.jobs.context import RunContext
from rltrials.jobs.estimate_cost import estimate_cost
from rltrials.jobs.evaluate import evaluate
from rltrials.storage.attempts import read_attempts
from rltrials.storage.checkpoints import checkpoint_steps
from rltrials.storage.runs import EvaluationRecord

pytestmark = pytest.mark.slow

SMALL = {"policy_kwargs": {"net_arch": [8]}, "learning_rate": "lin_0.01"}
ON = SMALL | {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
OFF = SMALL | {"learning_starts": 24, "batch_size": 8, "buffer_size": 40, "train_freq": 4}
NOISE = {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}
LSTM = {"policy_kwargs": {"net_arch": [], "lstm_hidden_size": 4}}
CNN = {"policy_kwargs": {"net_arch": [], "features_extractor_kwargs": {"features_dim": 8}}}
LEAN = {
    "optimize_memory_usage": True,
    "replay_buffer_kwargs": {"handle_timeout_termination": False},
}
HER = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": "dict(n_sampled_goal=2)"}
CASES = {
    "a2c": ("a2c", "CartPole-v1", SMALL | {"n_envs": 2}),
    "ars": ("ars", "Pendulum-v1", SMALL | {"n_delta": 1, "normalize": True, "zero_policy": False}),
    "crossq": ("crossq", "Pendulum-v1", OFF),
    "ddpg": ("ddpg", "Pendulum-v1", OFF | NOISE | {"train_freq": [1, "episode"]}),
    "dqn": ("dqn", "own:Screen", OFF | CNN | LEAN | {"buffer_size": 200, "frame_stack": 2}),
    "filtered": ("own:Filtered", "Pendulum-v1", ON),
    "her": ("sac", "own:Reach", OFF | HER | {"normalize": True, "buffer_size": 200}),
    "maskable_ppo": ("maskable_ppo", "own:Doors", ON),
    "own": ("own:Curious", "Pendulum-v1", OFF | {"bonus": 0.05}),
    "ppo": ("ppo", "Pendulum-v1", ON | {"use_sde": True, "normalize": True, "frame_stack": 2}),
    "qrdqn": ("qrdqn", "CartPole-v1", OFF | {"target_update_interval": 7, "n_steps": 3}),
    "recurrent_ppo": ("recurrent_ppo", "Pendulum-v1", ON | LSTM | {"n_envs": 2}),
    "sac": ("sac", "Pendulum-v1", OFF | {"use_sde": True, "normalize": True}),
    "td3": ("td3", "Pendulum-v1", OFF | NOISE | {"n_envs": 2}),
    "tqc": ("tqc", "Pendulum-v1", OFF),
    "trpo": ("trpo", "CartPole-v1", SMALL | {"n_steps": 8, "batch_size": 8}),
}


@pytest.fixture
def named(case):
    def make(name, **more):
        algorithm, id, options = CASES[name]
        return case({"algorithm": algorithm, "options": options}, id, **more)

    return make


def interrupt(run, monkeypatch, step=52):
    """Ctrl-C, at the first row from this step on."""
    log = RunContext.log

    def log_and_interrupt(self, at, row):
        if at >= step:
            signal.raise_signal(signal.SIGINT)
        log(self, at, row)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(RunContext, "log", log_and_interrupt)
        run.train()
    assert step <= checkpoint_steps(run.run.paths) < 96


def actions(run, policy, seeds):
    arm = run.run.arm
    envs = [arm.environment.make(run.study.site()) for _ in seeds]
    return [episode.trace.digest() for episode in play(envs, policy, seeds, agent=1)]


@pytest.mark.parametrize("name", CASES)
def test_a_stopped_run_ends_as_an_undisturbed_one_and_can_be_played(named, name, monkeypatch):
    sparse = {"checkpoint_seconds": 600}
    undisturbed = named(name, results="undisturbed", resources=sparse).check().train()
    run = named(name, resources=sparse)
    interrupt(run, monkeypatch)
    run.train()
    assert run.weights() == undisturbed.weights()
    assert run.curve() == undisturbed.curve()
    assert {"return", "length", "learning_rate"} <= {key for row in run.curve() for key in row}
    assert (
        sum(attempt.steps for attempt in read_attempts(run.study.paths))
        == (run.curve()[-1]["step"])
    )

    evaluate(run.study, run.run.name, 1, 0)
    evaluations = EvaluationRecord.read(run.study.grid.evaluation_file(run.run)).evaluations
    assert [entry.step for entry in evaluations] == list(run.run.arm.snapshots)
    sampling = run.policy(greedy=False)
    first, again, other = actions(run, sampling, [10, 10, 20])
    assert [first] == [again] == actions(run, sampling, [10]) != [other]


@pytest.mark.parametrize("name", ["ars", "ddpg", "her", "ppo", "recurrent_ppo", "td3"])
def test_a_doubled_budget_trains_the_second_half_to_the_weights_of_a_fresh_run(case, name):
    algorithm, id, options = CASES[name]
    learner = {"algorithm": algorithm, "options": options | {"learning_rate": 0.01}}
    sparse = {"resources": {"checkpoint_seconds": 600}}
    fresh = case(learner, id, results="fresh", **sparse).train()
    short = case(learner, id, budget=48, **sparse).train()
    long = case(learner, id, **sparse).train()
    assert long.weights() == fresh.weights() != short.weights()
    first, second = read_attempts(long.study.paths)
    assert second.first_step == first.steps >= 48
    assert first.steps + second.steps == fresh.curve()[-1]["step"]


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        ({"algorithm": "ppo", "options": {"clip_range": "lin_0.2"}}, "`clip_range: lin_0.2`"),
        ({"algorithm": "dqn"}, "exploration"),
        ({"algorithm": "own:Short"}, "class of your own"),
    ],
)
def test_what_depends_on_the_budget_is_named(case, learner, reason):
    assert reason in case(learner, "CartPole-v1").run.arm.learner.depends_on_budget()


def test_a_buffer_over_the_limit_is_not_written_at_the_end(case, monkeypatch):
    monkeypatch.delattr(ModelState, "save")
    learner = {"algorithm": "sac", "options": OFF | {"learning_rate": 0.01}}
    paths = case(learner, budget=24, resources={"keep_checkpoint_mb": 1e-4}).train().run.paths
    assert "keep_checkpoint_mb" in paths.not_kept.read_text()
    assert not paths.checkpoints.exists()


def test_a_killed_sac_run_ends_with_the_weights_of_an_undisturbed_one(case, lab):
    learner = {"algorithm": "sac", "options": OFF | {"train_freq": 1, "buffer_size": 1000}}
    undisturbed = case(learner, results="undisturbed", budget=200).train()
    run = case(learner, budget=200)
    job = (
        "import os, sys\n"
        "from rltrials.jobs.context import RunContext\n"
        "from rltrials.jobs.processes import job, worker\n"
        "log = RunContext.log\n"
        "RunContext.log = lambda *a: (log(*a), a[1] > 130 and os.kill(os.getpid(), 9))\n"
        "worker.work(job.Job.parse(sys.argv[1:]), 0, 0)"
    )
    arguments = [run.study.freeze(), "train", run.run.name, "1", "0"]
    assert lab.call([sys.executable, "-c", job, *arguments], succeeds=False) == ""
    assert checkpoint_steps(run.run.paths) == 130
    run.train()
    assert (run.weights(), run.curve()) == (undisturbed.weights(), undisturbed.curve())
    assert {"actor_loss", "critic_loss"} <= run.curve()[-1].keys()


class Reseeded(gymnasium.Wrapper):
    """Plays the episodes that seed 1 of a study does."""

    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1", max_episode_steps=10))
        self.seeds = np.random.default_rng(np.random.SeedSequence(1).spawn(1)[0])

    def reset(self, **_):
        return self.env.reset(seed=training_seed(self.seeds))


@pytest.mark.parametrize(("algorithm", "options", "frames"), [(SAC, OFF, None), (PPO, ON, 3)])
def test_it_trains_and_plays_as_a_bare_script_does(case, algorithm, options, frames):
    options = options | {"gamma": 0.9}
    zoo_keys = {"normalize": True, "frame_stack": frames}
    run = case({"algorithm": algorithm.__name__, "options": options, **zoo_keys}).train()

    normalized = VecNormalize(DummyVecEnv([Reseeded]), gamma=0.9)
    envs = VecFrameStack(normalized, frames) if frames else normalized
    options |= {"learning_rate": LinearSchedule(0.01, 0, 1), "policy_kwargs": {"net_arch": [8]}}
    model = algorithm("MlpPolicy", envs, seed=1, **options).learn(96)
    assert run.weights() == {key: w.tolist() for key, w in model.policy.state_dict().items()}

    normalized.training, policy = False, run.policy()
    policy.begin([0])
    seen = envs.reset()
    for _ in range(5):
        action, _ = model.predict(seen, deterministic=True)
        assert policy.act([0], normalized.get_original_obs()) == [action[0]]
        seen, *_ = envs.step(action)


def test_each_episode_has_its_own_recurrent_state(named):
    policy, seen = named("recurrent_ppo").train().policy(), np.float32([[1, 0, 1], [0, 1, -4]])
    policy.begin([0])
    alone = [policy.act([0], seen[1:])[0] for _ in range(3)]
    policy.begin([0, 0])
    beside = [policy.act([0, 1], seen)[1], *(policy.act([1], seen[1:])[0] for _ in range(2))]
    assert np.allclose(alone, beside, atol=1e-7, rtol=0) and alone[0] != alone[1]


@pytest.mark.parametrize("name", ["her", "ppo", "qrdqn"])
def test_episodes_restart_where_the_environment_cannot_be_saved(named, name, monkeypatch, caplog):
    run = named(name, environment={"wrappers": ["own:Locked"]})
    interrupt(run, monkeypatch)
    assert run.train().curve()[-1]["step"] == 96
    assert "its episodes restart" in caplog.text


def test_a_buffer_is_saved_as_far_as_it_is_filled_and_without_a_copy(case, tmp_path):
    run = case({"algorithm": "dqn", "options": CNN | {"buffer_size": 50_000}}, "own:Screen")
    arm, site = run.run.arm, run.study.site()

    def state_of_a_new_model():
        with closing(TrainingEnvs(arm.environment, site, [np.random.SeedSequence(1)])) as envs:
            model = build(arm.learner, wrap(envs, arm.learner), "cpu", seed=1)
        model.set_logger(training.CurveLogger())
        return model.replay_buffer, ModelState(model, envs, exclude=[])

    (buffer, state), (other, fresh) = state_of_a_new_model(), state_of_a_new_model()
    buffer.pos, buffer.observations[:10_000] = 10_000, 7
    tracemalloc.start()
    state.save(tmp_path)
    fresh.restore(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = (tmp_path / "replay_buffer.bin").stat().st_size
    assert size == state.replay_bytes() == pytest.approx(2 * 10_000 * 36 * 36, rel=0.01)
    assert peak < size / 5
    assert other.pos == 10_000 and np.array_equal(other.observations, buffer.observations)


def test_a_buffer_too_slow_to_save_is_still_saved_before_a_stop(named, monkeypatch):
    monkeypatch.setattr(training, "LARGE_BUFFER_BYTES", 0)
    monkeypatch.setattr(training, "ASSUMED_BYTES_PER_SECOND", 1e-3)
    run = named("tqc")
    interrupt(run, monkeypatch)
    assert [file.stem for file in run.run.paths.checkpoints.glob("*.ckpt")] == ["52"]


@pytest.mark.parametrize("name", ["maskable_ppo", "her"])
def test_an_export_plays_as_it_was_evaluated(named, name, play_out, tmp_path):
    run = named(name)
    play_out(run.study).freeze()
    PolicyExport(run.run.paths.folder).to_folder(tmp_path / "out")
    episode = EvaluationRecord.read(tmp_path / "out/evaluation.json").evaluations[-1].episodes[0]
    policy = rltrials.load_policy(tmp_path / "out")
    if name == "maskable_ppo":
        with pytest.raises(rltrials.UserError, match="make_environment"):
            policy(np.zeros(1))
    env, total = policy.make_environment(), 0
    observation, _ = env.reset(seed=episode.seed)
    for _ in range(10):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    assert total == episode.metrics["return"]


@pytest.mark.parametrize("name", CASES)
def test_an_export_acts_as_its_snapshot_and_unpickles_nothing(named, name, monkeypatch):
    run = named(name, budget=40, snapshots=1).train()
    arm, site = run.run.arm, run.study.site()
    policies = [run.policy(greedy) for greedy in (True, False)]
    exported = arm.environment.model_copy(update={"kind": "exported"})
    for loader in ("cloudpickle.loads", "pickle.load"):
        monkeypatch.delattr(loader)
    for greedy, own in zip((True, False), policies, strict=True):
        received = arm.learner.policy(exported, site, run.run.snapshot(arm.steps), greedy, True)
        with closing(arm.environment.make(site)) as env:
            actions = []
            for policy in (own, received):
                policy.use_environments([env])
                policy.begin([1])
                actions.append([policy.act([0], [env.reset(seed=i)[0]]) for i in range(20)])
        assert np.array_equal(*actions)


def test_options_can_be_tuned(case, play_out):
    space = {
        "options.vf_coef": {"low": 0, "high": 1},
        "options.n_epochs": {"low": 1, "high": 3},
        "n_envs": [1, 2],
    }
    tuning = {"trials": 2, "budget": 32, "episodes": 1, "space": space}
    before = case({"algorithm": "ppo", "options": ON}, tuning=tuning, budget=32).check().study
    key = before.protocol_key
    after = play_out(before)
    values, learner = after.grid.searches["slow"].winner.values, after.grid.arms["slow"].learner
    assert 0 < learner.options["vf_coef"] == values["options.vf_coef"] < 1
    assert type(learner.options["n_epochs"]) is int and after.protocol_key == key

    space["options.vf_coeff"] = space.pop("options.vf_coef")
    with pytest.raises(rltrials.UserError, match="no option 'vf_coeff'"):
        case({"algorithm": "ppo", "options": ON}, tuning=tuning).check()


def test_its_cost_can_be_estimated(named):
    study = named("sac").study
    cost = estimate_cost(study, study.grid.arms["slow"], seconds=0)
    assert min(cost.rate, cost.checkpoint_bytes, cost.kept_bytes, cost.evaluation_seconds) > 0


@pytest.mark.parametrize(("algorithm", "options"), [("sbx:SAC", OFF), ("sbx:PPO", ON)])
def test_sbx_resumes_and_plays(case, algorithm, options, monkeypatch):
    pytest.importorskip("sbx", reason="This test needs the extra rltrials[sbx].")
    learner, sparse = {"algorithm": algorithm, "options": options}, {"checkpoint_seconds": 600}
    undisturbed = case(learner, results="undisturbed", resources=sparse).check().train()
    run = case(learner, resources=sparse)
    interrupt(run, monkeypatch)
    assert run.train().curve() == undisturbed.curve()
    assert actions(run, run.policy(), [10]) == actions(run, undisturbed.policy(), [10])
    first, again, other = actions(run, run.policy(greedy=False), [10, 10, 20])
    assert first == again != other
