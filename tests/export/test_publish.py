"""`rltrials publish` for control policies: to a folder, and to a Hub of the test's own."""

import base64
import hashlib
import json
import re
import shutil
import socket
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from typer.testing import CliRunner

from rltrials.api.episodes import play
from rltrials.cli import app
from rltrials.cli.publish import publish
from rltrials.errors import UserError
from rltrials.export.load_policy import ExportRecord, load_policy
from rltrials.export.spaces import from_json, to_json
from rltrials.jobs import summaries
from rltrials.study.study import Study
from rltrials_studies.gameboy.spec import locate

TOKEN = "hf_made_up_for_this_test"
FILES = {"README.md", "evaluation.json", "rltrials-run.json", "rltrials-manifest.json"}


@pytest.fixture(scope="module")
def cartpole(new_lab, finish):
    lab = new_lab()
    lab.write_one_run(learner={"kind": "reinforce", "n_steps": 64}, seeds=[1, 2])
    finish(lab)
    return lab


@pytest.fixture(scope="module")
def game(new_lab, finish):
    """A recurrent policy that samples its actions, on a game that lies in the user's folder."""
    lab = new_lab()
    for suffix in (".yaml", ".gb"):
        shutil.copy(locate("lantern").with_suffix(suffix), lab.folder / f"mine{suffix}")
    spec = str(lab.folder / "mine.yaml")
    lab.write_one_run(
        environment={"kind": "gameboy", "game": spec, "observation": "hybrid", "max_steps": 40},
        learner=lab.plan["learner"] | {"kind": "recurrent_ppo", "normalize_observations": True},
        budget=32,
        evaluation={"episodes": 3, "actions": "sampled"},
    )
    finish(lab, rom=lab.folder / "mine.gb")
    publish(lab.run_folder(), out=lab.folder / "export")
    return lab


def final_episodes(folder):
    return json.loads((folder / "evaluation.json").read_text())["evaluations"][-1]["episodes"]


@pytest.mark.slow
def test_a_rom_that_has_moved_is_named_to_publish_and_to_the_export(game, tmp_path):
    rom, spec = game.folder / "mine.gb", str(game.folder / "mine.yaml")
    moved = rom.rename(tmp_path / "moved.gb")
    words = ["publish", str(game.run_folder()), "--out", str(tmp_path / "export")]
    try:
        assert "Cannot read the ROM" in str(CliRunner().invoke(app, words).exception)
        assert CliRunner().invoke(app, [*words, "--rom", str(moved)]).exit_code == 0
        load_policy(tmp_path / "export").make_environment(game=spec, rom=moved).close()
    finally:
        moved.rename(rom)


@pytest.mark.slow
def test_an_exported_policy_replays_its_evaluation(game):
    grid, export = game.grid(), game.folder / "export"
    arm, policy = grid.arms["slow"], load_policy(export)
    site, snapshot = Study(game.plan_file, grid, None).site(), game.run_folder() / "snapshots/32"
    evaluated = arm.learner.policy(arm.environment, site, snapshot, greedy=False, final=True)
    with closing(policy.make_environment(game=str(game.folder / "mine.yaml"))) as env:
        for episode in final_episodes(export):
            (original,) = play([env], evaluated, [episode["seed"]], agent=1)
            observation, _ = env.reset(seed=episode["seed"])
            policy.reset(episode["seed"])
            trace, total, done = hashlib.sha256(), 0.0, False
            while not done:
                action = policy(observation)
                observation, reward, terminated, truncated, _ = env.step(action)
                trace.update(f"{action} {reward};".encode())
                total, done = total + reward, terminated or truncated
            assert trace.digest() == original.trace.digest()
            assert total == episode["metrics"]["return"]


@pytest.mark.slow
def test_nothing_local_goes_out(game):
    files = {path.name: path.read_bytes() for path in (game.folder / "export").iterdir()}
    assert files.keys() == {*FILES, "policy.pt"}
    assert b"details" not in files["evaluation.json"]
    for name, content in files.items():
        assert str(game.folder.parent).encode() not in content
        if name != "policy.pt":
            assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", content.decode())
            assert not re.search(r"[\s\"'(]/\w+/", content.decode())


@pytest.mark.slow
def test_the_cards_lines_play_the_first_episode(cartpole, tmp_path, monkeypatch, capsys):
    publish(cartpole.run_folder(), out=tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.S)[1], {})
    assert (
        float(capsys.readouterr().out.split()[-1])
        == final_episodes(tmp_path)[0]["metrics"]["return"]
    )


@pytest.mark.slow
def test_a_withheld_setting_must_be_given_again(cartpole, tmp_path):
    publish(cartpole.run_folder(), out=tmp_path)
    run = ExportRecord.read(file := tmp_path / "rltrials-run.json")
    run.environment["options"] = {"sutton_barto_reward": "(withheld)"}
    run.learner["n_steps"] = "(withheld)"
    run.write(file)
    (tmp_path / "rltrials-manifest.json").unlink()
    with pytest.raises(UserError, match=re.escape("load_policy(FOLDER, n_steps=...)")):
        load_policy(tmp_path)
    policy = load_policy(tmp_path, n_steps=64)
    with pytest.raises(UserError, match=re.escape('(options={"sutton_barto_reward": ...})')):
        policy.make_environment()
    with closing(policy.make_environment(options={"sutton_barto_reward": True})) as env:
        assert env.step(policy(env.reset(seed=0)[0]))[1] == 0


def test_spaces_survive_json():
    parts = {
        "z": spaces.Box(np.array([-np.inf, 0.1], "float32"), np.array([np.inf, 2], "float32")),
        "a": spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary((2, 2))]),
        "m": spaces.MultiDiscrete([2, 3], start=[1, 0]),
        "image": spaces.Box(0, 255, (4, 4, 1), np.uint8),
    }
    space = spaces.Dict(list(parts.items()))
    restored = from_json(json.loads(json.dumps(to_json(space), allow_nan=False)))
    assert restored == space and list(restored) == list(parts)
    with pytest.raises(UserError, match="cannot be exported"):
        to_json(spaces.Text(3))


@pytest.mark.slow
def test_a_folder_must_be_empty_or_its_own(cartpole, tmp_path):
    run, out = cartpole.run_folder(), tmp_path / "out"
    with pytest.raises(UserError, match="no adapter to merge"):
        publish(run, out=out, merged=True)
    assert not any(tmp_path.iterdir())
    publish(run, out=out)
    (out / "README.md").write_text("With a licence.")
    publish(run, out=out)
    assert (out / "README.md").read_text() == "With a licence."
    with pytest.raises(UserError, match="holds the export of tiny/runs/slow/1-"):
        publish(cartpole.run_folder(seed=2), out=out)
    with pytest.raises(UserError, match="files that rltrials did not export"):
        publish(run, out=tmp_path)
    with pytest.raises(UserError, match="either --out"):
        publish(run)
    with pytest.raises(UserError, match="only with --hub"):
        publish(run, out=out, public=True)


@pytest.mark.slow
def test_a_run_must_be_finished_but_its_study_need_not_be(cartpole, tmp_path):
    results = shutil.copytree(cartpole.results, tmp_path / "tiny")
    run = results / cartpole.run_folder().relative_to(cartpole.results)
    (results / "stats.json").unlink()
    publish(run, out=tmp_path / "early")
    assert "had not been analysed" in (tmp_path / "early/README.md").read_text()
    for missing, fault in (("evaluation-*", "not been evaluated"), ("trained*", "not finished")):
        next(run.glob(missing)).unlink()
        with pytest.raises(UserError, match=fault):
            publish(run, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


class Hub(BaseHTTPRequestHandler):
    """The part of the Hub's protocol that an upload of small files uses, for one repository."""

    def do_GET(self):
        hub = self.server
        name = self.path.partition("/me/policy/resolve/main/")[2]
        if name in hub.files:
            return self.answer(200, hub.files[name])
        if self.path.startswith("/api/models/me/policy") and hub.private is not None:
            siblings = [{"rfilename": name} for name in hub.files]
            return self.answer(
                200, {"id": "me/policy", "private": hub.private, "siblings": siblings}
            )
        self.answer(404, {})

    do_HEAD = do_GET

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        url = f"http://127.0.0.1:{hub.server_port}/me/policy"
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(403, {"error": "This token may not write"})
        if self.path == "/api/repos/create":
            hub.private = json.loads(body)["visibility"] == "private"
        if self.path.endswith("/objects/batch"):
            return self.answer(200, hub.batch(json.loads(body)["objects"]))
        if "/preupload/" in self.path:
            hub.staged = list(hub.run.glob(".rltrials*/README.md"))
            mode = {"uploadMode": "lfs" if hub.batch else "regular", "shouldIgnore": False}
            return self.answer(200, {"files": [file | mode for file in json.loads(body)["files"]]})
        for line in map(json.loads, body.splitlines()) if "/commit/" in self.path else ():
            if line["key"] == "file":
                hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del hub.files[line["value"]["path"]]
        commit = {"commitUrl": f"{url}/commit/{'0' * 40}", "commitOid": "0" * 40}
        self.answer(200, {"url": url, **commit})

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(400, {"error": "The store is closed"})

    def answer(self, status, content):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": "1", "X-Repo-Commit": "0" * 40}
        for name, value in (
            headers | ({"X-Error-Code": "RepoNotFound"} if status == 404 else {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(cartpole, monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.private, server.files, server.batch = None, {}, None
        server.run = cartpole.run_folder()
        server.publish = lambda *options, succeeds=True: cartpole.cli(
            "publish", cartpole.run_folder(), "--hub", "me/policy", *options, succeeds=succeeds
        )
        monkeypatch.delenv("HUGGINGFACE_CO_STAGING", raising=False)  # It would beat HF_ENDPOINT.
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_XET", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_an_upload_is_private_and_replaces_only_its_own_files(hub):
    assert "which is private" in hub.publish()
    assert hub.private and hub.files.keys() == {*FILES, "policy.json"}
    assert hub.staged and not hub.staged[0].parent.exists()
    assert not any(TOKEN.encode() in content for content in hub.files.values())
    manifest = json.loads(hub.files["rltrials-manifest.json"])
    manifest["files"]["old.bin"] = ""
    hub.files |= {"rltrials-manifest.json": json.dumps(manifest).encode()}
    hub.files |= {"old.bin": b"", "LICENSE": b""}
    assert "still private" in hub.publish("--public")
    assert hub.private and hub.files.keys() == {*FILES, "policy.json", "LICENSE"}


@pytest.mark.slow
def test_a_public_repository_is_made_or_written_only_when_asked(hub):
    assert "which is public" in hub.publish("--public")
    assert hub.private is False and "policy.json" in hub.files
    hub.files.clear()
    assert "exists and is public" in hub.publish(succeeds=False)
    assert not hub.files


@pytest.mark.slow
def test_a_refused_token_and_anothers_repository_are_explained(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_another_made_up_one")
    assert "This token may not write" in hub.publish(succeeds=False)
    hub.private, hub.files = True, {"README.md": b"Another model."}
    assert "files that rltrials did not export" in hub.publish(succeeds=False)


@pytest.mark.slow
def test_the_failure_of_a_large_file_and_offline_mode_are_explained(hub, monkeypatch):
    full = {"error": {"code": 507, "message": "The quota is spent"}}
    hub.batch = lambda files: {"objects": [file | full for file in files]}
    assert "The quota is spent" in hub.publish(succeeds=False)
    store = {"actions": {"upload": {"href": f"http://127.0.0.1:{hub.server_port}/store"}}}
    hub.batch = lambda files: {"objects": [file | store for file in files]}
    assert "me/policy: The store is closed" in hub.publish(succeeds=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert re.search("Could not upload.*offline mode", hub.publish(succeeds=False))
    assert not list(hub.run.glob(".rltrials*"))


@pytest.mark.slow
def test_the_card_of_a_copied_seed_says_so(lab, finish):
    lab.write_dial({"a": {"own_seed": 7}}, seeds=[1, 2, 3, 4, 5])
    summaries.cards(finish(lab))
    cards = {path.stem: path.read_text() for path in (lab.results / "cards/a").iterdir()}
    assert cards.keys() == {"1", "2", "3"}
    assert re.search(r"This run scored \S*\d, and", cards["1"])
    assert "This run does not count, as its seed is a copy of seed 1, and" in cards["2"]
