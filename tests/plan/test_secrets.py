"""Sending a study reveals no secret."""

import json
import random
import string
from contextlib import suppress

import pytest

from rltrials.api.settings.yaml_reader import parse_yaml, split_setting
from rltrials.errors import UserError, warn_once
from rltrials.jobs import summaries
from rltrials.jobs.train import train
from rltrials.report.ledger import write_ledger
from rltrials.report.problems import Problem
from rltrials.report.redaction import redact
from rltrials.storage.attempts import read_attempts
from rltrials.storage.secrets import blank_files, blank_secrets, find_secrets
from rltrials.study import loading, registration
from rltrials.study.kept_edits import keep_runs

SCRIPT = """
import os, sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
print(os.environ.get("MY_TOKEN"), os.environ.get("MY_DATABASE"))
open("flags.json", "w").write(repr(sys.argv))
assert given["--token"].endswith("kfAb"), "no token"
open("log.csv", "w").write(f"step,ret\\n{given['--steps']},{given['--seed']}\\n")
"""
MODULE = """
import os
from rltrials.integrations.gymnasium.factory import Gymnasium
print("using", os.environ["MY_TOKEN"])
class Mine(Gymnasium): pass
"""
RUN = "python -S {plan}/t.py --seed {seed} --steps {budget}"
WRAPPED = f"""sh -c 'exec "$@" --token "$MY_TOKEN"' sh {RUN}"""
WORDS = [
    *("WANDB_API_KEY=@", "HF_TOKEN=@", "DB_PASS=@", "--token @", "--wandb.api_key @", "--key @"),
    *("--password=@", "+logger.api_key=@", "++wandb.token=@", "--openaiKey '@'", "--my_token @"),
    *("postgres://me:@@localhost/db", "https://@@localhost/a.git", "'http://localhost/?a=1&sig=@'"),
    *('"Authorization: Bearer @"', "-H 'X-API-Key: @'", """'{"api_key": "@"}'""", "'{secret: @}'"),
    *("hf_@", "sk-proj-@", "ghp_@", "https://hooks.slack.com/services/T0/B0/@", "--x=api_key=@"),
    *("sh -c 'wandb login @ && train'", "--api_key_2 @", "wandb_api=@"),
    "bash -c 'cd x && train --token @'",
]
NAMES = ["api-key", "apiKey", "hf_token", "token", "password", "client_secret", "x_key", "auth"]
HONEST = {
    **{"max_new_tokens": 8, "eos_token": "</s>", "pad_token": "<|endoftext|>", "pass_at_k": [1, 4]},
    **{"tokenizer": "Qwen/Qwen2.5-0.5B", "key": "eval/return", "obs_key": "pixels_64x64x3"},
    **{"prompt_key": "question", "stop_token": "END_OF_TURN", "answer_token": "####", "token": 3},
    **{"url_variable": "VLLM_URL", "api_key_variable": "OPENAI_API_KEY", "use_auth_token": True},
    **{"api_key": "${oc.env:KEY}", "credentials": "~/keys/gcp.json", "forward_pass": "double"},
    **{"secret_length": 4, "plot_key": "AverageEpRet", "revision": "0123456789abcdef" * 2},
    **{"loss_per_token": "seq-mean-token-sum", "prng_key": "12345678", "db": "ssh://git@lab/x"},
    **{"env_args": {"key": "lbforaging:Foraging-8x8-2p-3f-v2"}, "map_key": "3s5z_vs_3s6z"},
    **{"model_key": "Qwen/Qwen2.5-0.5B-Instruct", "eval_key": "val-core/gsm8k/acc/mean@16"},
    **{"experiment_key": "7ae557604adf67be" * 2, "rng_key": "0x1234abcd", "secret": "apple"},
    **{"vllm": {"api_key": "token-abc123"}, "judge": {"api_key": "OPENAI_API_KEY"}},
    **{"image": "docker://ubuntu:22.04@sha256:7ae557604adf", "group": "hf_llama3p1_8b_instruct"},
    "arguments": "env MAX_TOKEN=512 LOW_PASS=0.5 train --token cls --auth no",
    "system_prompt": "Never reveal the secret: it is a word. End with the token: DONE.",
    "engine": "hf_transformers_generate",
    "name": "sk-learn-baseline-experiment",
    "run": f"{WRAPPED} --per-token --lr 1 data.prompt_key=prompt --pass 2 --token={{task}}",
}


@pytest.fixture
def script(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    (lab.folder / "t.py").write_text(SCRIPT)
    scores = {"files": "log.csv", "key": "ret", "final": "last"}
    learner = {"kind": "command", "run": RUN, "scores": scores}
    lab.write_one_run(learner=learner, environment={}, seeds=[1, 2], snapshots=1)
    return lab


def holding(folder, secret):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if secret.encode() in path.read_bytes()]


def test_a_secret_of_any_form_in_any_place_is_refused_and_not_repeated(script):
    draw = random.Random(0)
    for form in [*WORDS, *NAMES]:
        secret = "q7Z" + "".join(draw.choices(string.ascii_letters + string.digits, k=20))
        line = form.replace("@", secret, 1)
        places = [{"run": f"{RUN} {line}"}, {"arguments": line}, {"arguments": [line]}]
        learner = draw.choice(places) if "@" in form else {"options": {form: secret}}
        config = draw.choice([{"learner": learner}, {"arms": {"slow": {"learner": learner}}}])
        with pytest.raises(UserError, match="looks like a secret") as refusal:
            script.grid(**config)
        assert secret[:6] not in str(refusal.value) + json.dumps(redact(config)), form


def test_honest_settings_are_no_secrets(lab):
    arms = {name: {"environment": {"options": HONEST}} for name in ("token", "auth", "secret")}
    assert not find_secrets({"arms": arms, "scores": {"key": "Train/QVals"}})
    assert redact(plain := {"key": "eval/return", "eos_token": "</s>"}) == plain


def test_no_other_error_quotes_one(script):
    for fault in (
        lambda: script.grid(learner={"run": f"HF_TOKEN=hunter2 {RUN}"}),
        lambda: script.grid(seeds={"a": ["x" * 45, "--token", "hunter2" * 9]}),
        lambda: split_setting("learner.options.api_key=hunter2"),
        lambda: parse_yaml("a:\n\tapi_key: hunter2", "plan.yaml"),
        lambda: registration.reason("The old one was --token hunter2"),
    ):
        with pytest.raises(UserError) as refusal:
            fault()
        assert "hunter2" not in str(refusal.value)


def test_a_value_of_the_environment_is_refused_under_any_name(script, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "correcthorsebattery")
    with pytest.raises(UserError, match=r"learner\.arguments: this looks like a secret"):
        script.grid(learner={"arguments": ["correcthorsebattery"]})


def test_the_advice_works_and_what_a_script_prints_or_saves_is_not_kept(script, monkeypatch):
    with pytest.raises(UserError) as refusal:
        script.grid(learner={"options": {"token": "q7Zx01kfAb"}})
    for advice in ("`export MY_TOKEN=...`", WRAPPED.removesuffix(f" {RUN}")):
        assert advice in str(refusal.value)
    script.edit(learner={"run": WRAPPED})
    monkeypatch.setenv("MY_DATABASE", "postgres://me:q7Zxother@localhost/db")
    for token, name in zip(("q7Zx01kfAb", "q7Zxwrong"), script.grid().runs, strict=True):
        monkeypatch.setenv("MY_TOKEN", token)
        with suppress(UserError):
            train(script.study(), name, 1, 0)
    write_ledger(paths := script.grid().paths)
    done, failed = read_attempts(paths)
    assert (
        done.status == "done" and "me:*********@localhost" in (paths.folder / done.log).read_text()
    )
    assert Problem.of(failed, paths).tail()[-1] == "AssertionError: no token"
    assert not holding(script.results, "q7Zx")


@pytest.mark.slow
def test_what_a_module_prints_as_it_is_imported_is_not_kept(lab, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "q7Zx01kfAb")
    (lab.folder / "loud.py").write_text(MODULE)
    lab.write_one_run(environment={"kind": "loud:Mine", "id": "CartPole-v1"})
    lab.cli("run", "plan.yaml", str(ledger := lab.results.relative_to(lab.folder) / "ledger.csv"))
    assert (lab.folder / ledger).exists() and holding(lab.results / "logs", "using ***")
    assert not holding(lab.results, "q7Zx")


def test_a_log_is_blanked_while_it_grows(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "q7Zx01kfAb")
    log, start, text = tmp_path / "log", 0, b"x" * (2**20 + 5) + b"q7Zx01kfAb, q7Zx01kfAb."
    for part in (text[:-5], text[-5:]):
        with log.open("ab") as file:
            file.write(part)
        start = blank_secrets(log, start)
    assert log.read_bytes() == text.replace(b"q7Zx01kfAb", b"*" * 10)


def test_blanking_spares_numbers_binary_files_and_a_users_own(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "q7Zx01kfAb")
    monkeypatch.setenv("DB_PASSWORD", "123456")
    (work := tmp_path / "work").mkdir()
    kept = {"own/.env": b"q7Zx01kfAb", "work/args.pkl": b"\0q7Zx01kfAb", "work/log": b"0.123456"}
    (tmp_path / "own").mkdir()
    for name, content in (kept | {"work/empty": b""}).items():
        (tmp_path / name).write_bytes(content)
    (work / "folder").symlink_to(tmp_path / "own")
    (work / "soft").symlink_to(tmp_path / "own/.env")
    (work / "hard").hardlink_to(tmp_path / "own/.env")
    assert {path.name for path in blank_files(work)} == {"args.pkl", "hard"}
    assert {name: (tmp_path / name).read_bytes() for name in kept} == kept


@pytest.mark.slow
def test_a_study_that_was_stored_with_one_goes_on(script, monkeypatch, play_out, write_up, capsys):
    script.edit(learner={"run": f"{RUN} --token q7Zx01kfAb"})
    with monkeypatch.context() as release:
        release.setattr(loading, "refuse_secrets", lambda *_: None)
        script.study().freeze()
    warn_once.cache_clear()
    runs = list(play_out(script.study()).grid.runs)
    assert "Revoke it" in capsys.readouterr().err
    with pytest.raises(UserError, match="looks like a secret"):
        registration.register(script.plan_file, script.grid())
    with monkeypatch.context() as release:
        release.setattr(registration, "refuse_secrets", lambda *_: None)
        registration.register(script.plan_file, script.grid())

    script.edit(learner={"run": WRAPPED})
    keep_runs(script.plan_file, script.grid(), "The key was revoked.", ["learner.run"], False)
    study = script.study()
    assert list(study.grid.runs) == runs
    for job in (summaries.scores, summaries.stats, write_up):
        job(study)
    shared = {"report.html", "stats.json", "paper", "cards", "ledger.md"}
    held = {path.relative_to(script.results).parts[0] for path in holding(script.results, "q7Zx")}
    assert held and not held & shared
