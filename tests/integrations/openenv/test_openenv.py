"""Against servers of the real openenv package, which has a virtual environment of its own."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rltrials.api.text import Answer
from rltrials.errors import UserError
from rltrials.integrations.openenv import session
from rltrials.storage.curves import read_curve
from rltrials.storage.runs import PreparedRecord
from rltrials.study.protocol import protocol

ROOT = Path(__file__).parents[3]
PYTHON = ROOT / ".venv/openenv/bin/python"
QUIET = {"GRADIO_ANALYTICS_ENABLED": "0", "HF_HUB_OFFLINE": "1", "FASTMCP_CHECK_FOR_UPDATES": "off"}
VARIABLES = os.environ | QUIET | {"PYTHONPATH": str(ROOT / "examples/openenv")}


class Server:
    def __init__(self, launcher):
        self.launcher, self.port = launcher, 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        print(self.port, file=self.launcher.stdin, flush=True)
        self.pid, self.port = map(int, self.launcher.stdout.readline().split())

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        process = psutil.Process(self.pid)
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            time.sleep(0.01)


@pytest.fixture(scope="module")
def launcher(needs):
    needs(PYTHON.exists(), "the openenv package in .venv/openenv (scripts/install.sh dev)")
    command = [PYTHON, "-B", Path(__file__).with_name("faulty_server.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=VARIABLES, start_new_session=True, **pipes) as process:
        yield process
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def server(launcher):
    server = Server(launcher)
    yield server
    server.kill()


@pytest.fixture
def folder(example, server, monkeypatch):
    monkeypatch.setattr(session, "FIRST_BACKOFF_SECONDS", 0.01)
    folder = example("openenv")
    folder.lab.edit(environment={"url": server.url})
    return folder


def make(folder, **settings):
    study = folder.study(environment=settings)
    return study.grid.environment.make(study.site())


def check(folder, **settings):
    study = folder.study(environment=settings)
    (recipe,) = study.grid.environment.recipes()
    recipe.check(study.site())
    return recipe, study.site()


def say(env, digit):
    prompt, *outcome = env.step(Answer(f"My guess: {digit}"))
    return prompt.user, *outcome


@pytest.mark.slow
def test_grpo_trains_through_the_workflow(folder, server, model_folder):
    lab = folder.lab
    lab.plan.update(arms={"to_go": lab.plan["arms"]["to_go"]}, hypotheses=[], baselines=["random"])
    learner = {"model": str(model_folder()), "learning_rate": 0.01}
    lab.edit(learner=learner, seeds=[1], budget=16, snapshots=1, evaluation={"episodes": 6})
    server.kill()
    assert "prepare" in lab.run("--dry-run")
    lab.edit(environment={"retries": 0})
    assert f"127.0.0.1:{server.port}/ws failed 1 time" in lab.run("--cores", 1, succeeds=False)
    assert not (lab.results / "runs").exists()
    server.start()
    lab.scores("--cores", 2)
    curve = read_curve(lab.run_paths("to_go").curve)
    assert [row["step"] for row in curve] == [4, 8, 12, 16]
    assert any(row["reward"] > 0 and row["gradient_norm"] > 0 for row in curve)
    rows = lab.table("scores.csv")
    assert {row["arm"] for row in rows} == {"to_go", "random"}
    assert all(row["found"] == row["return"] for row in rows)


@pytest.mark.slow
def test_branches_and_saved_states_share_one_session(folder):
    env = make(folder)
    assert env.reset(seed=0)[0].choices == tuple(f" {digit}" for digit in range(1, 8))
    assert say(env, 2) == ("My digit is between 3 and 7. Guess it.", 0, False, False, {})
    branch, restored = env.branch(), make(folder)
    assert restored.load_state_dict(env.state_dict()) == env.prompt
    assert say(branch, 5)[0] == say(restored, 5)[0] == "My digit is between 6 and 7. Guess it."
    _, reward, terminated, _, info = say(env, 7)
    assert (reward, terminated, info["metrics"]) == (1, True, {"found": 1})
    assert info["details"] == {"actions": [{"digit": "2"}, {"digit": "7"}]}


@pytest.mark.slow
def test_a_step_limit_cuts_the_episode(folder):
    env = make(folder, max_episode_steps=1)
    env.reset(seed=0)
    assert say(env, 1)[2:4] == (False, True)


@pytest.mark.slow
@pytest.mark.parametrize("answer", ['a "word"\n\\', 9])
def test_an_answer_that_the_action_refuses_earns_what_the_plan_says(folder, answer):
    action = {"digit": "{answer}", "metadata": {"by": "us"}}
    env = make(folder, invalid_reward=-1, action=action, retries=0)
    env.reset(seed=0)
    _, reward, terminated, _, info = say(env.branch(), answer)
    assert (reward, terminated, info["valid"]) == (-1, True, False)
    assert say(env, 7)[1] == 1


@pytest.mark.slow
def test_a_token_is_sent_and_never_stored(folder, server, monkeypatch):
    private = {"url": f"{server.url}/private", "token_variable": "GUESSING_TOKEN"}
    with pytest.raises(UserError, match="GUESSING_TOKEN holds no token"):
        check(folder, **private)
    monkeypatch.setenv("GUESSING_TOKEN", "another")
    with pytest.raises(UserError, match="denies access"):
        check(folder, **private)
    monkeypatch.setenv("GUESSING_TOKEN", "open-sesame")
    check(folder, **private)
    study = folder.study(environment=private)
    assert "open-sesame" not in study.freeze().read_text()
    assert protocol(study.grid) == protocol(folder.study().grid)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompt": "{question}"}, "'question'.*Its fields are: metadata, low, high, found"),
        ({"choices": "low"}, "'low' is no list"),
        ({"action": "guess", "invalid_reward": 0}, "digit: Field required.*environment.action"),
        ({"action": {"digit": 1}}, "no field takes the answer"),
        ({"choices": []}, "unknown baseline 'random'. Choose from: base"),
        ({"choices": ["one"]}, "Set environment.invalid_reward"),
        ({"choices": [9]}, "a validator raised an error.*Set environment.invalid_reward"),
        ({"token_variable": "open-sesame"}, "not its value"),
        ({"metrics": ["found", "won"]}, "last observation has no 'won'"),
        ({"url": "localhost:8000"}, "expected an address like"),
        ({"options": {"fault": "ignore_seed"}}, "not deterministic"),
        ({"options": {"fault": "raise"}, "retries": 2}, "failed 3 time.*out of digits"),
        ({"options": {"fault": "die"}, "retries": 2}, "failed 3 time.*will carry on"),
    ],
)
@pytest.mark.slow
def test_the_check_names_the_fault(folder, settings, message):
    with pytest.raises(UserError, match=message):
        check(folder, **settings)


@pytest.mark.slow
def test_a_server_that_hangs_is_given_up(folder):
    check(folder)  # It is up.
    with pytest.raises(UserError, match=r"failed 3 time.*no reply within 1 s"):
        check(folder, options={"fault": "hang"}, timeout=1, retries=2)


@pytest.mark.slow
def test_a_replay_that_differs_is_noticed_mid_run(folder):
    env = make(folder, options={"fault": "ignore_seed"})
    env.reset(seed=0)
    say(env, 4)
    with pytest.raises(UserError, match="not deterministic"):
        for _ in range(5):
            say(env.branch(), 1)


@pytest.mark.slow
def test_an_episode_outlives_an_error_and_a_restart(folder, server):
    env = make(folder, options={"fault": "raise_once"}, retries=3)
    env.reset(seed=0)
    say(env, 2)
    assert say(env, 5)[0] == "My digit is between 6 and 7. Guess it."
    server.kill()
    with pytest.raises(UserError, match="failed 4 time"):
        say(env, 7)
    server.start()
    assert say(env, 7)[1] == 1


@pytest.mark.slow
def test_a_full_server_is_waited_for(folder, monkeypatch):
    monkeypatch.setattr(session, "IDLE_SECONDS", 600)
    holder = make(folder)
    holder.reset(seed=0)
    with pytest.raises(UserError, match=r"no free session.*max_concurrent_envs"):
        make(folder, patience=0).reset(seed=0)
    monkeypatch.setattr(session, "IDLE_SECONDS", 0.3)
    say(holder, 1)
    assert "between 1 and 7" in make(folder, retries=0).reset(seed=0)[0].user


@pytest.mark.slow
def test_a_server_that_has_changed_under_its_name_is_refused(folder):
    recipe, site = check(folder)
    PreparedRecord(made=recipe.build(site)).write(site.folder(recipe) / "prepared.json")
    check(folder)
    PreparedRecord(**recipe.identity(), made={"episodes": "of another game"}).write(
        site.folder(recipe) / "prepared.json"
    )
    for settings in ({}, {"metrics": {"found": {"censored_at": 1}}}):
        with pytest.raises(UserError, match="no longer plays 'guessing-1'"):
            check(folder, **settings)


def test_the_name_is_hashed_and_the_address_is_not(example):
    folder = example("openenv")
    first, moved, renamed = (
        folder.study(environment=settings).grid
        for settings in ({}, {"url": "https://localhost/a", "timeout": 1}, {"name": "guessing-2"})
    )
    assert moved.environment.url == "wss://localhost/a/ws"
    assert list(first.runs) == list(moved.runs) and protocol(first) == protocol(moved)
    assert "127.0.0.1" not in json.dumps(protocol(first))
    assert not first.runs.keys() & renamed.runs.keys()
    first.remember()
    measured = folder.study(environment={"metrics": ["found", "tries"]}).grid
    assert list(first.runs) == list(measured.runs)
    assert first.evaluation_key != measured.evaluation_key
