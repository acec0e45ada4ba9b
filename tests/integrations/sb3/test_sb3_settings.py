"""Plans, Zoo files, and what is refused before any job."""

import subprocess
import sys
from pathlib import Path

import pytest

from rltrials import UserError
from rltrials.api.user_code import located
from rltrials.integrations.gymnasium.factory import Gymnasium
from rltrials.integrations.sb3 import names
from rltrials.integrations.sb3.factory import SB3
from rltrials.workflow.preflight import advice

ROOT = Path(__file__).parents[3]
ZOO = """
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: 'CnnPolicy'
  policy_kwargs: "dict(optimizer_class=RMSpropTFLike, optimizer_kwargs=dict(eps=1e-5))"

default:
  n_timesteps: 96
  policy: 'MlpPolicy'

Acrobot-v1: &shared
  normalize: true
  n_envs: 2
  n_timesteps: !!float 2e5
  n_steps: 8
  batch_size: 16
  ent_coef: .0
  learning_rate: lin_2.5e-4
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  policy_kwargs: "dict(log_std_init=-2,
                       activation_fn=nn.ReLU,
                       net_arch=dict(pi=[8], vf=[8]),
                       )"

Pendulum-v1:
  <<: *shared
  gamma: 0.9
  env_wrapper:
    - gymnasium.wrappers.some_old_module.ClipReward:
        min_reward: -5
    - sb3_contrib.common.wrappers.TimeFeatureWrapper
  env_kwargs: {g: 3.7}
  monitor_kwargs: dict(info_keywords=('is_success',))
"""


@pytest.fixture
def zoo(lab):
    def write(text=ZOO):
        (lab.folder / "ppo.yml").write_text(text)
        return {"algorithm": "ppo", "zoo": "ppo.yml"}

    return write


def test_an_entry_is_read_as_the_zoo_writes_it(case, zoo):
    arm = case(zoo()).run.arm
    assert (arm.learner.n_envs, arm.learner.stride) == (2, 16)
    assert arm.learner.normalize == {"norm_obs": True, "norm_reward": False}
    assert arm.learner.options == {
        **{"n_steps": 8, "batch_size": 16, "ent_coef": 0, "gamma": 0.9},
        "learning_rate": "lin_0.00025",
        "policy_kwargs": {
            **{"log_std_init": -2, "activation_fn": "nn.ReLU"},
            "net_arch": {"pi": [8], "vf": [8]},
        },
    }
    assert arm.environment.options == {"g": 3.7}
    assert [(wrapper.id, wrapper.options) for wrapper in arm.environment.wrappers] == [
        ("ClipReward", {"min_reward": -5}),
        ("sb3_contrib.common.wrappers:TimeFeatureWrapper", {}),
    ]


def test_the_plan_is_laid_over_the_entry(case, zoo):
    own = {"normalize": False, "options": {"n_envs": 3, "policy_kwargs": "dict(net_arch=[4])"}}
    learner = case(zoo() | own, "Acrobot-v1").run.arm.learner
    assert (learner.normalize, learner.n_envs) == (False, 3)
    assert learner.options["policy_kwargs"] == {
        **{"log_std_init": -2, "activation_fn": "nn.ReLU", "net_arch": [4]}
    }


def test_only_the_entry_in_use_enters_the_hash(case, zoo):
    name = case(zoo(), "Acrobot-v1").run.name
    for old, new, same in [
        ("gamma: 0.9", "gamma: 0.8", True),
        ("2e5", "3e5", True),
        ("lin_2.5e-4", "lin_0.00025", True),
        ("n_envs: 2", "n_envs: 4", False),
    ]:
        assert (case(zoo(ZOO.replace(old, new)), "Acrobot-v1").run.name == name) == same
    written_out = {"algorithm": "PPO", "policy": "MlpPolicy"}
    assert case(zoo(), "CartPole-v1").run.name == case(written_out, "CartPole-v1").run.name


def test_the_dry_run_says_where_the_plan_and_the_entry_differ(case, zoo):
    notes = "\n".join(advice(case(zoo()).study))
    assert "Pendulum-v1 of ppo.yml is for 200,000 steps, but the plan's budget of 96" in notes
    assert "sets monitor_kwargs, which is not used" in notes
    assert "default of ppo.yml is used" in "\n".join(advice(case(zoo(), "CartPole-v1").study))
    late = {"algorithm": "sac", "options": {"learning_starts": "1k"}}
    assert "nothing is learnt in 96 steps" in "\n".join(advice(case(late).study))


def test_the_atari_preset_takes_the_place_of_the_entrys_wrapper_and_stack(case, zoo, lab):
    class Preset(Gymnasium):
        preset: str | None = None

    with pytest.raises(UserError, match="Set `preset: atari`"):
        case(zoo(), "ALE/Pong-v5")
    game = Preset(kind="gymnasium", id="ALE/Pong-v5", preset="atari")
    learner, environment = located(SB3(kind="sb3", **zoo()), lab.folder).pair_with(game)
    assert (learner.policy_name, learner.frame_stack, environment) == ("CnnPolicy", None, game)
    with pytest.raises(UserError, match="stacks 4 frames itself"):
        located(SB3(kind="sb3", **zoo(), frame_stack=8), lab.folder).pair_with(game)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("policy_kwargs: \"dict(net_arch=open('ran', 'w'))\"", "would have to be run"),
        ("policy_kwargs: 'dict(net_arch=[8'", "not valid Python"),
        ("policy_kwargs: dict(net_arch=LAYERS)", "LAYERS is a name"),
        ("n_envs: 0", "ppo.yml: Pendulum-v1.n_envs"),
        ("n_timesteps: many", "must be a number"),
        ("callback: [some.Callback]", "does not run a `callback`"),
        ("env_wrapper: [{a.B: null, size: 2}]", "arguments indented below"),
        ("noise_type: normal", "needs a noise_std"),
        ("3", "expected lines of the form"),
    ],
)
def test_a_faulty_entry_is_refused(case, zoo, entry, message):
    with pytest.raises(UserError, match=f"arms.slow: .*{message}"):
        case(zoo(f"Pendulum-v1:\n  {entry}\n"))


def test_a_missing_entry_can_be_named(case, zoo):
    learner = zoo("Pendulum-v0: {gamma: 0.5}")
    with pytest.raises(UserError, match=r"Did you mean 'Pendulum-v0'.*zoo_entry"):
        case(learner)
    assert case(learner | {"zoo_entry": "Pendulum-v0"}).run.arm.learner.options == {"gamma": 0.5}


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({}, "name an `algorithm`"),
        ({"algorithm": "sacc"}, "Did you mean 'sac'"),
        ({"algorithm": "her"}, "HER is a replay buffer"),
        ({"algorithm": "nowhere:SAC"}, "cannot import 'nowhere'"),
        ({"algorithm": "sac", "zoo": "none.yml"}, "there is no file none.yml"),
        ({"algorithm": "sac", "tau": 0.1}, "Put it under `options`"),
        ({"algorithm": "sac", "options": {"seed": 1}}, "the plan's `seeds`"),
        ({"algorithm": "sac", "options": {"gamma": 2}}, "gamma: input should be less"),
        ({"algorithm": "sac", "options": {"train_freq": [1, "day"]}}, "COUNT, episode"),
        ({"algorithm": "sac", "options": {"replay_buffer_class": "Her"}}, "unknown class 'Her'"),
        ({"algorithm": "ars", "n_envs": 2}, "one episode at a time"),
    ],
)
def test_a_faulty_block_is_refused_as_the_plan_is_read(case, learner, message):
    with pytest.raises(UserError, match=message):
        case(learner)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "more", "id", "message"),
    [
        ("sac", {"options": {"taus": 0.1}}, "Pendulum-v1", "no option 'taus'. Did you mean 'tau'"),
        ("own:Curious", {"options": {"bonu": 1}}, "Pendulum-v1", "Did you mean 'bonus'"),
        ("ppo", {"options": {"ent_coef": "lin_0.1"}}, "Pendulum-v1", "ppo takes a number"),
        ("ppo", {"options": {"policy_kwargs": {"net": [8]}}}, "Pendulum-v1", "argument 'net'"),
        ("ppo", {"noise_type": "normal", "noise_std": 1}, "Pendulum-v1", "takes no noise"),
        ("ppo", {"normalize": {"norm": True}}, "Pendulum-v1", "argument 'norm'"),
        ("ppo", {"policy": "MLPPolicy"}, "Pendulum-v1", "no policy 'MLPPolicy'"),
        ("ppo", {"policy": "CnnPolicy"}, "Pendulum-v1", "only with images"),
        ("sac", {}, "CartPole-v1", r"sac cannot train .* actions Discrete\(2\)"),
        ("dqn", {}, "Pendulum-v1", "dqn cannot train .* only supports"),
        ("sac", {"normalize": True, "frame_stack": 2}, "Pendulum-v1", "neither a `frame_stack`"),
        ("ars", {}, "own:Reach", "no MultiInputPolicy"),
        ("maskable_ppo", {}, "CartPole-v1", "action_masks"),
        ("sac", {"options": {"replay_buffer_class": "HerReplayBuffer"}}, "Pendulum-v1", "goal"),
        ("td3", {"n_envs": 2, "options": {"train_freq": [1, "episode"]}}, "Pendulum-v1", "n_envs"),
        ("own:Demanding", {}, "Pendulum-v1", "a default"),
        ("own:Doors", {}, "Pendulum-v1", "is no algorithm"),
    ],
)
def test_what_the_library_cannot_do_is_refused_before_any_job(case, algorithm, more, id, message):
    with pytest.raises(UserError, match=f"slow.*{message}"):
        case({"algorithm": algorithm, **more}, id).check()


@pytest.mark.slow
def test_each_task_is_checked_though_networks_are_built_once(case):
    learner = {"algorithm": "ppo"}
    case(learner, "own:Screen").check()
    with pytest.raises(UserError, match="from 0"):
        case(learner, "own:Screen", environment={"options": {"start": 1}}).check()


@pytest.mark.slow
def test_the_table_holds_every_algorithm_with_the_librarys_default():
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.base_class import BaseAlgorithm

    offered = [*vars(stable_baselines3).values(), *vars(sb3_contrib).values()]
    classes = {name: names.algorithm_class(name) for name in names.ALGORITHMS}
    assert set(classes.values()) == {
        one for one in offered if isinstance(one, type) and issubclass(one, BaseAlgorithm)
    }
    for name, one in classes.items():
        assert names.canonical(one.__name__) == name
        assert names.rollout(name) == names.rollout_of(one)


@pytest.mark.slow
def test_a_subclass_has_its_own_stride_and_its_source_in_the_hash(case, lab):
    before = case({"algorithm": "own:Short"}, budget=100).run
    assert before.arm.snapshots == (72, 120)
    with (lab.folder / "own.py").open("a") as file:
        file.write("CHANGED = True\n")
    assert case({"algorithm": "own:Short"}, budget=100).run.name != before.name


def test_a_class_among_the_options_is_hashed_unless_it_is_a_librarys(case):
    network = {"activation_fn": "nn.ReLU", "features_extractor_class": "own:Extractor"}
    learner = case({"algorithm": "ppo", "options": {"policy_kwargs": network}}).run.arm.learner
    assert list(learner.sources()) == ["own"]


def test_the_sbx_extra_names_itself(case, monkeypatch):
    monkeypatch.setitem(sys.modules, "sbx", None)
    with pytest.raises(UserError, match=r"rltrials\[sbx\].*pip install sbx-rl"):
        case({"algorithm": "sbx:SAC"})


def test_reading_a_plan_imports_no_torch(case, zoo, lab):
    case(zoo())
    code = (
        "import sys; from pathlib import Path; from rltrials.study.loading import load_grid\n"
        "load_grid([Path('plan.yaml')], {}, None); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=lab.folder, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "id", "stride"),
    [
        ("ppo", "CartPole-v1", 256),
        ("ppo", "Pendulum-v1", 4096),
        ("sac", "Pendulum-v1", 1),
        ("sac", "MountainCarContinuous-v0", 32),
        ("td3", "Pendulum-v1", 1),
        ("dqn", "Acrobot-v1", 4),
    ],
)
def test_the_bundled_entries_pass_the_checks(case, algorithm, id, stride):
    file = ROOT / f"studies/zoo/{algorithm}.yml"
    learner = case({"algorithm": algorithm, "zoo": str(file)}, id).check().run.arm.learner
    assert (learner.zoo_entry, learner.stride) == (id, stride)
